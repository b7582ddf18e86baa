//! The `thalloc` tool.

mod device_replay;
mod plain_trace;
mod replay;

use clap::{Parser, Subcommand};
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

/// Tools for thalloc, the tensor memory library.
#[derive(Parser)]
#[command(name = "thalloc", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Replay(replay::Arguments),
}

/// Why a command ends with a status other than 0.
pub enum Failure {
    /// It ran, and the answer is no: status 1.
    Refused(String),
    /// It could not run: status 2, as for a wrong argument.
    Unusable(String),
}

/// Writes to stdout. A reader that has gone, such as `head`, is no failure.
pub fn print(text: &str) -> Result<(), Failure> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::Unusable(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Replay(arguments) => replay::run(&arguments),
    };
    let (status, message) = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Refused(message)) => (1, message),
        Err(Failure::Unusable(message)) => (2, message),
    };
    eprintln!("thalloc: {message}");
    ExitCode::from(status)
}
