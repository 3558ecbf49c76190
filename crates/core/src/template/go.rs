//! Go's `text/template`, where a missing map key is `""` everywhere.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use gtmpl_ng::{Context, ExecError, Limits, ParseError, Value};

use super::selection::Mentions;
use super::{Fields, MAX_OUTPUT, MAX_STEPS, TemplateError, go_functions, go_source, meter};

/// The price of evaluating a token, apart from any call it makes.
const TOKEN: usize = 30;
/// The price of passing one variable in the search for another.
const VARIABLE: usize = 4;
/// The price of starting a loop's body or a named template.
const STEP: usize = 100;

pub(super) struct GoTemplate {
    /// The engine takes its limits from the template, and ours depend on the budget.
    engine: Mutex<gtmpl_ng::Template>,
    mentions: Mentions,
    /// The work in one pass over the whole text that no function sees.
    pass: usize,
    repeats: bool,
}

impl GoTemplate {
    pub(super) fn compile(source: &str) -> Result<Self, TemplateError> {
        let survey = go_source::survey(source)?;
        let mut engine = gtmpl_ng::Template::default();
        go_functions::add_to(&mut engine);
        engine.parse(survey.source).map_err(syntax_error)?;
        let searches = survey.declarations * (survey.declarations + survey.references);
        Ok(Self {
            engine: Mutex::new(engine),
            mentions: survey.mentions,
            pass: STEP
                + TOKEN * survey.tokens
                + VARIABLE * searches
                + meter::COPIED_BYTE * source.len(),
            repeats: survey.repeats,
        })
    }

    pub(super) fn render(&self, fields: &Fields<'_>) -> Result<String, TemplateError> {
        let selection = self.mentions.select(fields)?;
        // The engine counts steps but does not report them, so a quarter of the work is set aside for them.
        let steps = if self.repeats {
            MAX_STEPS.min(meter::left() / 4 / self.pass)
        } else {
            0
        };
        meter::charge((1 + steps) * self.pass)?;

        let texts = selection
            .texts
            .iter()
            .map(|&(name, text)| (name.to_owned(), Value::from(text)));
        let maps = selection.maps.iter().map(|(name, entries)| {
            let entries = entries
                .iter()
                .map(|&(key, value)| (key.to_owned(), value.into()));
            ((*name).to_owned(), Value::Map(entries.collect()))
        });
        let owner = selection.owner.iter().map(|owner| {
            let labels = owner
                .labels
                .iter()
                .map(|&(key, value)| (key.to_owned(), value.into()));
            let parts = [
                ("Kind", owner.kind.into()),
                ("Name", owner.name.into()),
                ("Labels", Value::Map(labels.collect())),
            ];
            (
                "Owner".to_owned(),
                Value::Object(parts.map(|(name, value)| (name.to_owned(), value)).into()),
            )
        });
        let context = Context::from(Value::Object(
            texts.chain(maps).chain(owner).collect::<HashMap<_, _>>(),
        ));
        let mut engine = self.engine.lock().unwrap_or_else(PoisonError::into_inner);
        engine.limits = Limits::DEFAULT
            .with_iterations(MAX_STEPS)
            .with_total_iterations(steps)
            .with_output_bytes(MAX_OUTPUT)
            // Our functions check their own results, and the one that meters must pass on values of any size.
            .with_function_output(None);
        engine.render(&context).map_err(run_error)
    }
}

fn syntax_error(error: ParseError) -> TemplateError {
    match error {
        ParseError::WithContext(_, message) => TemplateError::syntax(message),
        error => TemplateError::syntax(error.to_string()),
    }
}

/// The engine flattens nested errors to text, so its limits can be told apart only by their wording.
fn run_error(error: ExecError) -> TemplateError {
    let message = match &error {
        ExecError::Structured(error) => error.message.clone(),
        error => error.to_string(),
    };
    if let Some((field, _)) = message
        .strip_prefix("no field `")
        .and_then(|rest| rest.split_once('`'))
    {
        // An unknown owner is left out instead of refused beforehand, since `.Owner` may also be the key of a label.
        if field == "Owner" {
            TemplateError::OwnerUnknown
        } else {
            TemplateError::Unknown(format!(".{field}"))
        }
    } else if message.ends_with("iterations allowed") {
        TemplateError::TooMuchWork
    } else if message.contains(&format!("than the {MAX_OUTPUT} "))
        || message == TemplateError::TooMuchOutput.to_string()
    {
        TemplateError::TooMuchOutput
    } else {
        TemplateError::failed(message)
    }
}
