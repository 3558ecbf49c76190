//! Go's `text/template`, where a missing map key is `""` everywhere.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use gtmpl_ng::{Context, ExecError, Func, FuncError, Limits, ParseError, Value, funcs};

use super::strings::{self, Scalar};
use super::{Budget, Fields, MAX_OUTPUT, MAX_STEPS, Mentioned, TemplateError, go_source};

/// Every printed pipeline is piped through this function, or a missing key would print as `<no value>`.
const PRINTED: &str = "printed_";
/// The most that variables may hold at once, in the units of [`Budget`].
const MAX_HELD: usize = 8 << 20;
/// The most that one `printf` may be about to build. It allows for cutting a whole annotation short.
const MAX_FORMATTED: usize = 256 << 10;

pub(super) struct Template {
    /// The engine takes its limits from the template, and ours depend on the claim.
    engine: Mutex<gtmpl_ng::Template>,
    mentioned: Mentioned,
    /// How often the source refers to a field or variable. The engine copies the value each time.
    references: usize,
    length: usize,
    recurses: bool,
}

impl Template {
    pub(super) fn compile(source: &str) -> Result<Self, TemplateError> {
        let survey = go_source::survey(source)?;
        // Parsed without our pipes first, so that errors describe the author's text.
        engine().parse(&survey.source).map_err(syntax_error)?;
        let mut piped = survey.source;
        for &end in survey.print_ends.iter().rev() {
            piped.insert_str(end, &format!(" | {PRINTED}"));
        }
        let mut engine = engine();
        engine.add_func(PRINTED, |args| Ok(zeroed(args).pop().unwrap_or(Value::NoValue)));
        engine.parse(piped).map_err(syntax_error)?;
        let words = || survey.code.split(|c: char| !c.is_alphanumeric() && c != '_');
        Ok(Self {
            engine: Mutex::new(engine),
            mentioned: Mentioned::new(|name, _| words().any(|word| word == name).then_some(name)),
            references: survey.code.matches(['.', '$']).count(),
            length: survey.code.len(),
            recurses: survey.recurses,
        })
    }

    pub(super) fn render(&self, fields: &Fields<'_>, budget: Budget) -> Result<String, TemplateError> {
        let selection = self.mentioned.select(fields)?;
        let pass = (self.references + 1) * selection.weight() + 64 * self.length;
        let total = if self.recurses { budget.0.min(MAX_HELD) } else { budget.0 };
        if pass > total.min(MAX_HELD) {
            return Err(TemplateError::TooMuchWork);
        }
        let texts = selection.texts.iter().map(|&(name, text)| (name.to_owned(), Value::from(text)));
        let maps = selection.maps.iter().map(|&(name, map)| {
            (name.to_owned(), Value::Map(map.iter().map(|(key, value)| (key.to_owned(), value.into())).collect()))
        });
        let context = Context::from(Value::Object(texts.chain(maps).collect::<HashMap<_, _>>()));
        let mut engine = self.engine.lock().unwrap_or_else(PoisonError::into_inner);
        engine.limits = Limits::DEFAULT
            .with_iterations(MAX_STEPS)
            .with_total_iterations((total / pass).min(MAX_STEPS))
            .with_output_bytes(MAX_OUTPUT)
            .with_function_output(MAX_OUTPUT);
        engine.render(&context).map_err(run_error)
    }
}

fn engine() -> gtmpl_ng::Template {
    macro_rules! built_ins {
        ($($name:ident)*) => { [$((stringify!($name), (|args| funcs::$name(&zeroed(args))) as Func)),*] };
    }
    macro_rules! string_functions {
        ($($name:literal)*) => { [$(($name, (|args| string_function($name, args)) as Func)),*] };
    }
    let mut engine = gtmpl_ng::Template::default();
    engine.add_funcs(&built_ins!(eq ne lt le gt ge len slice print println html js urlquery));
    engine.add_funcs(&string_functions!("contains" "default" "field" "lastIndex" "lower" "replace" "substring"));
    engine.add_funcs(&string_functions!("toLower" "toUpper" "trimPrefix" "trimSuffix" "trunc" "upper"));
    engine.add_func("index", index);
    engine.add_func("printf", printf);
    engine
}

/// Go's `index MAP KEY`, or the EBS CSI driver's `index PART TEXT`.
fn index(args: &[Value]) -> Result<Value, FuncError> {
    match zeroed(args).as_slice() {
        [Value::Map(map), Value::String(key)] => Ok(map.get(key).cloned().unwrap_or_else(|| "".into())),
        [Value::String(_), Value::String(_)] => string_function("index", args),
        args => funcs::index(args),
    }
}

/// The engine checks a result's size only once it is built, and each verb can pad to a megabyte or repeat a large
/// argument.
fn printf(args: &[Value]) -> Result<Value, FuncError> {
    let args = zeroed(args);
    if let Some((Value::String(format), values)) = args.split_first() {
        let size = |value: &Value| match value {
            Value::Number(number) if format.contains('*') => {
                number.as_i64().and_then(|width| width.unsigned_abs().try_into().ok()).unwrap_or(usize::MAX)
            }
            value => value.to_string().len(),
        };
        let largest = values.iter().map(size).max().unwrap_or(0);
        let verb_size = |verb: &str| {
            let flags = verb.split(|c: char| c.is_alphabetic()).next().unwrap_or_default();
            flags.split(|c: char| !c.is_ascii_digit()).filter_map(|width| width.parse().ok()).fold(largest, usize::max)
        };
        if format.split('%').skip(1).map(verb_size).fold(0, usize::saturating_add) > MAX_FORMATTED {
            return Err(FuncError::Generic(TemplateError::TooMuchOutput.to_string()));
        }
    }
    funcs::printf(&args)
}

fn zeroed(args: &[Value]) -> Vec<Value> {
    args.iter().map(|arg| if matches!(arg, Value::NoValue) { "".into() } else { arg.clone() }).collect()
}

fn string_function(name: &str, args: &[Value]) -> Result<Value, FuncError> {
    let scalar = |value| match value {
        Value::String(text) => Some(Scalar::Text(text)),
        Value::Bool(flag) => Some(Scalar::Bool(flag)),
        Value::Number(number) => number.as_i64().map(Scalar::Int),
        _ => None,
    };
    Ok(match strings::call(name, zeroed(args).into_iter().map(scalar).collect()).map_err(FuncError::Generic)? {
        Scalar::Text(text) => text.into(),
        Scalar::Int(number) => number.into(),
        Scalar::Bool(flag) => flag.into(),
    })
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
    if let Some((field, _)) = message.strip_prefix("no field `").and_then(|rest| rest.split_once('`')) {
        TemplateError::Unknown(format!(".{field}"))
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
