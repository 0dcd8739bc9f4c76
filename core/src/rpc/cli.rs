//! The command line of `midrun-rpc`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum};

use super::lines::BOM;
use crate::model::ModelSpec;
use crate::protocol::Operation;
use crate::session::{Paths, Session, SessionOptions};
use crate::telemetry::{LogLevel, log_to_stderr};
use crate::vocabulary::{Error, ErrorCode, Result, json};

/// Serves midrun on standard input and output, as JSON lines.
#[derive(Parser)]
#[command(name = "midrun-rpc", version)]
struct Arguments {
    /// One session over Pi's RPC protocol, or the Agent Client Protocol for editors
    #[arg(long, value_enum, default_value_t = Mode::Rpc)]
    mode: Mode,
    /// The provider of --model
    #[arg(long, requires = "model")]
    provider: Option<String>,
    /// provider/id, or an id with --provider [default: the config's, or $MIDRUN_MODEL]
    #[arg(long)]
    model: Option<String>,
    /// The system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system_prompt: Option<String>,
    /// Keep the conversation and its queues in this file
    #[arg(long, value_name = "FILE")]
    session: Option<PathBuf>,
    /// With --mode acp: keep each session in a file of this folder, so that an editor can load it again
    #[arg(long, value_name = "FOLDER", conflicts_with = "session")]
    session_dir: Option<PathBuf>,
    /// Keep them in memory, whatever the config says
    #[arg(long, conflicts_with_all = ["session", "session_dir"])]
    no_session: bool,
    /// A prompt template, or a folder of them; may be repeated
    #[arg(long, value_name = "PATH")]
    prompt_template: Vec<PathBuf>,
    /// A skill, or a folder of them; may be repeated
    #[arg(long, value_name = "PATH")]
    skill: Vec<PathBuf>,
    /// A JSON file of session options, which the flags outrank
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// What to log on standard error [default: $MIDRUN_LOG, or off]
    #[arg(long, value_enum, value_name = "LEVEL", ignore_case = true)]
    log: Option<LogLevel>,
    /// Changes nothing, as midrun has no themes; clients written for Pi pass it
    #[arg(long)]
    no_themes: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    Rpc,
    Acp,
}

/// Runs `midrun-rpc` with these arguments, the program's name first. Returns the exit status.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(usage) => return usage.print().map_or(1, |()| usage.exit_code() as u8),
    };
    match start_log(arguments.log).and_then(|()| arguments.serve()) {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("midrun-rpc: {error} ({})", error.code);
            1
        }
    }
}

impl Arguments {
    fn serve(mut self) -> Result<()> {
        match (self.mode, self.session_dir.take()) {
            (Mode::Acp, folder) => super::acp::serve(self.options()?, folder),
            (Mode::Rpc, None) => super::serve(Session::new(self.options()?)?, Operation::execute),
            (Mode::Rpc, Some(_)) => {
                Err(Error::new(ErrorCode::InvalidOptions, "--session-dir is for --mode acp; use --session FILE"))
            }
        }
    }

    fn options(self) -> Result<SessionOptions> {
        let mut options = self.config.as_deref().map(read_config).transpose()?.unwrap_or_default();
        if let Some(model) = self.model {
            let named = self.provider.as_deref().map(|provider| (provider, model.as_str())).or(model.split_once('/'));
            options.model = Some(match (named, options.model.or_else(|| ModelSpec::from_env().ok())) {
                (Some((provider, id)), Some(configured)) => configured.switched(provider, id),
                (Some((provider, id)), None) => format!("{provider}/{id}").into(),
                (None, _) => model.into(),
            });
        }
        options.system_prompt = self.system_prompt.or(options.system_prompt);
        options.session_file = self.session.or(options.session_file).filter(|_| !self.no_session);
        options.prompts_dir = Some(Paths::Many([&self.prompt_template, Paths::list(&options.prompts_dir)].concat()));
        options.skills_dir = Some(Paths::Many([&self.skill, Paths::list(&options.skills_dir)].concat()));
        Ok(options)
    }
}

fn start_log(flag: Option<LogLevel>) -> Result<()> {
    let variable = std::env::var("MIDRUN_LOG").ok().filter(|level| flag.is_none() && !level.is_empty());
    let unknown = |_| Error::new(ErrorCode::InvalidOptions, "MIDRUN_LOG must be off, warn, info or debug");
    let variable = variable.map(|level| LogLevel::from_str(&level, true).map_err(unknown)).transpose()?;
    flag.or(variable).into_iter().for_each(|level| log_to_stderr(level, String::new()));
    Ok(())
}

fn read_config(path: &Path) -> Result<SessionOptions> {
    let invalid =
        |why: &dyn std::fmt::Display| Error::new(ErrorCode::InvalidOptions, format!("{}: {why}", path.display()));
    let bytes = std::fs::read(path).map_err(|fault| invalid(&fault))?;
    json::parse(bytes.strip_prefix(BOM).unwrap_or(&bytes)).map_err(|fault| invalid(&fault))
}
