//! midrun over Pi's RPC protocol or the Agent Client Protocol. `--help` lists the flags.

fn main() -> std::process::ExitCode {
    midrun::rpc::main(std::env::args_os()).into()
}
