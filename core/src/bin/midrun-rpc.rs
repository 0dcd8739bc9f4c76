//! One session over Pi's RPC protocol. `--help` lists the flags.

fn main() -> std::process::ExitCode {
    midrun::rpc::main(std::env::args_os()).into()
}
