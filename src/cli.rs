//! The command line. It turns arguments and variables into plain options, and hands them to a command or to the
//! controller.

mod arguments;
mod controller;
mod environment;
mod flags;
mod grammar;
mod inherit;
mod invocation;
mod spelling;
mod usage;

use std::process::ExitCode;

use self::grammar::Command;
use self::inherit::open_session;
use self::invocation::Invocation;
use crate::commands::{
    Error, ExitStatus, apply, approve, audit, completions, crd, doctor, explain, import, inventory,
    pause, plan, render, status, untag,
};
use crate::output;

pub async fn main() -> ExitCode {
    let invocation = Invocation::from_process();
    let cli = match invocation.parse(&[]) {
        Ok(cli) => cli,
        Err(usage) => return usage.report(),
    };
    let Some(command) = cli.command else {
        return controller::run(cli.flags).await;
    };
    match run(command, &invocation).await {
        Ok(status) => ExitCode::from(status as u8),
        Err(error) => {
            output::error(&error.to_string());
            ExitCode::from(2)
        }
    }
}

async fn run(command: Command, invocation: &Invocation) -> Result<ExitStatus, Error> {
    match command {
        Command::Render(arguments) => {
            render::run(&arguments.flags.for_commands()?, &arguments.options())
        }
        Command::Plan(arguments) => {
            let session = open_session(&arguments.source, invocation).await?;
            plan::run(&session, &arguments.options()).await
        }
        Command::Apply(arguments) => {
            let session = open_session(&arguments.plan.source, invocation).await?;
            apply::run(session, &arguments.options()).await
        }
        Command::Explain(arguments) => {
            let options = arguments.options()?;
            let session = open_session(&arguments.source, invocation).await?;
            explain::run(&session, &options).await
        }
        Command::Audit(arguments) => {
            let mut session = open_session(&arguments.source, invocation).await?;
            session.config.cloud.reads_disk_state = true;
            audit::run(&session, &arguments.options()).await
        }
        Command::Inventory(arguments) => {
            let options = arguments.options()?;
            if !arguments.from.is_empty() {
                return inventory::merge(&arguments.from, &options);
            }
            inventory::run(open_session(&arguments.source, invocation).await?, &options).await
        }
        Command::Doctor(arguments) => {
            let session = open_session(&arguments.source, invocation).await?;
            doctor::run(&session, &arguments.options()).await
        }
        Command::Status(arguments) => {
            let session = open_session(&arguments.source, invocation).await?;
            status::run(&session, arguments.output).await
        }
        Command::Approve(arguments) => {
            let options = arguments.options()?;
            approve::run(
                &open_session(&arguments.order.source, invocation).await?,
                &options,
            )
            .await
        }
        Command::Pause(arguments) => {
            let session = open_session(&arguments.source, invocation).await?;
            pause::pause(&session, arguments.timeout).await
        }
        Command::Resume(source) => pause::resume(&open_session(&source, invocation).await?).await,
        Command::Untag(arguments) => {
            let session = open_session(&arguments.plan.source, invocation).await?;
            untag::run(session, &arguments.options()).await
        }
        Command::ImportTagPolicy { file } => import::run(&file),
        Command::ImportTable(arguments) => import::table::run(&arguments.options()),
        Command::Crd => crd::run(),
        Command::Completions { shell } => completions::run(shell, grammar::root()),
    }
}
