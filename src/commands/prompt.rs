//! Asks before a command writes.

use std::io::{IsTerminal, Write, stderr, stdin, stdout};

use super::{Error, Session};
use crate::output::Format;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    /// By `--yes`.
    InAdvance,
    /// At the prompt, which may have waited for any length of time.
    Typed,
    Withheld,
}

pub struct Prompt {
    pub question: &'static str,
    /// Whether to go ahead without asking.
    pub confirmed: bool,
    pub format: Format,
}

impl Prompt {
    /// `show_plan` prints the plan on stderr.
    pub fn consent(&self, session: &Session, show_plan: impl FnOnce()) -> Result<Consent, Error> {
        let is_plan_on_screen = self.format == Format::Table && stdout().is_terminal();
        if !self.confirmed && !is_plan_on_screen && stdin().is_terminal() {
            // Nobody should be asked about a plan that they have not seen.
            show_plan();
        }
        if session.config.dry_run {
            return Ok(Consent::Withheld);
        }
        if self.confirmed {
            return Ok(Consent::InAdvance);
        }
        self.ask()
    }

    fn ask(&self) -> Result<Consent, Error> {
        if !stdin().is_terminal() || !stderr().is_terminal() {
            let message =
                "nothing was changed: there is no terminal to ask on; pass --yes to apply";
            return Err(Error::Usage(message.to_owned()));
        }
        _ = write!(stderr(), "{} [y/N] ", self.question);
        let mut answer = String::new();
        let is_yes = stdin().read_line(&mut answer).is_ok()
            && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
        Ok(if is_yes {
            Consent::Typed
        } else {
            Consent::Withheld
        })
    }
}
