//! The functions of Go templates. Each pays for its arguments before it runs.

use std::borrow::Cow;

use gtmpl_ng::{Func, FuncError, NumberKind, Value, funcs};

use super::meter::{self, CALL, COPIED_BYTE, ENTRY, REWRITTEN_BYTE};
use super::strings::{self, Scalar};
use super::{MAX_OUTPUT, TemplateError};

/// Every printed pipeline is piped through this function, or a missing key would print as `<no value>`.
pub(super) const PRINTED: &str = "printed_";
/// Every value that the engine copies is passed through this function, which pays for the copy.
pub(super) const METERED: &str = "metered_";

/// The most that one `printf` may be about to build. It allows for cutting a whole annotation short.
const MAX_FORMATTED: usize = 256 << 10;
/// The greatest width or precision. The engine hands some to Rust's formatter, which panics beyond 16 bits.
const MAX_WIDTH: usize = 32 << 10;
/// The bytes that a number counts as.
const INTEGER_BYTES: usize = 8;
/// Exact digits of a very large or small fraction take arithmetic on numbers of a thousand bits.
const FLOAT_BYTES: usize = 2048;

/// Replaces every built-in but `and` and `or`, which the engine evaluates lazily only if they are its own.
pub(super) fn add_to(engine: &mut gtmpl_ng::Template) {
    macro_rules! built_ins {
        ($price:ident: $($name:ident)*) => {
            [$((stringify!($name), (|args| paid(funcs::$name, $price, args)) as Func)),*]
        };
    }
    macro_rules! string_functions {
        ($($name:literal)*) => {
            [$(($name, (|args| paid(|args| string_function($name, args), COPIED_BYTE, args)) as Func)),*]
        };
    }
    engine.add_funcs(&built_ins!(COPIED_BYTE: eq ne lt le gt ge len not call slice));
    engine.add_funcs(&built_ins!(REWRITTEN_BYTE: print println html js urlquery));
    engine.add_funcs(
        &string_functions!("contains" "default" "field" "lastIndex" "lower" "replace" "substring"),
    );
    engine.add_funcs(
        &string_functions!("table" "toLower" "toUpper" "trimPrefix" "trimSuffix" "trunc" "upper"),
    );
    engine.add_func("index", |args| paid(index, COPIED_BYTE, args));
    engine.add_func("printf", |args| paid(printf, COPIED_BYTE, args));
    engine.add_func(PRINTED, |args| paid(only_argument, COPIED_BYTE, args));
    engine.add_func(METERED, |args| {
        charge_call(args, COPIED_BYTE)?;
        only_argument(args)
    });
}

fn paid(function: Func, byte_price: usize, args: &[Value]) -> Result<Value, FuncError> {
    charge_call(args, byte_price)?;
    match function(&zeroed(args))? {
        Value::String(text) if text.len() > MAX_OUTPUT => {
            Err(refusal(TemplateError::TooMuchOutput))
        }
        result => Ok(result),
    }
}

fn charge_call(args: &[Value], byte_price: usize) -> Result<(), FuncError> {
    let Size { bytes, entries } = Size::of_all(args);
    meter::charge(CALL + entries * ENTRY + bytes.saturating_mul(byte_price)).map_err(refusal)
}

fn refusal(error: TemplateError) -> FuncError {
    FuncError::Generic(error.to_string())
}

#[derive(Clone, Copy, Default)]
struct Size {
    bytes: usize,
    entries: usize,
}

impl Size {
    fn of(value: &Value) -> Self {
        let scalar = |bytes| Self { bytes, entries: 0 };
        match value {
            Value::String(text) => scalar(text.len() + 1),
            Value::Number(number) if matches!(number.kind(), NumberKind::Float(_)) => {
                scalar(FLOAT_BYTES)
            }
            Value::Map(map) | Value::Object(map) => {
                let values = Self::of_all(map.values());
                let key_bytes: usize = map.keys().map(String::len).sum();
                Self {
                    bytes: values.bytes + key_bytes,
                    entries: values.entries + map.len(),
                }
            }
            _ => scalar(INTEGER_BYTES),
        }
    }

    fn of_all<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        values
            .into_iter()
            .map(Self::of)
            .fold(Self::default(), |sum, size| Self {
                bytes: sum.bytes + size.bytes,
                entries: sum.entries + size.entries,
            })
    }
}

/// More than one means that the author gave arguments to a field or a variable.
fn only_argument(args: &[Value]) -> Result<Value, FuncError> {
    match args {
        [value] => Ok(value.clone()),
        _ => Err(FuncError::Generic(
            "a field or variable is not a function, and takes no arguments".to_owned(),
        )),
    }
}

/// Go's `index MAP KEY`, or the EBS CSI driver's `index PART TEXT`.
fn index(args: &[Value]) -> Result<Value, FuncError> {
    match args {
        [Value::Map(map), Value::String(key)] => {
            Ok(map.get(key).cloned().unwrap_or_else(|| "".into()))
        }
        [Value::String(_), Value::String(_)] => string_function("index", args),
        args => funcs::index(args),
    }
}

/// Each verb can pad to a megabyte or repeat a large argument, so `printf` pays for the most that it could build.
fn printf(args: &[Value]) -> Result<Value, FuncError> {
    let Some((Value::String(format), values)) = args.split_first() else {
        return funcs::printf(args);
    };
    // The engine searches the rest of the format for the end of each `[`.
    let searched = format.matches('[').count().saturating_mul(format.len());
    meter::charge(searched.saturating_add(format.len() * REWRITTEN_BYTE)).map_err(refusal)?;

    let mut largest = Size::default();
    for size in values.iter().map(Size::of) {
        largest = Size {
            bytes: largest.bytes.max(size.bytes),
            entries: largest.entries.max(size.entries),
        };
    }
    let widest_argument = values.iter().filter_map(as_width).max().unwrap_or(0);
    let mut bytes = 0;
    let mut verbs = 0;
    for verb in format.split('%').skip(1) {
        let width = width(verb, widest_argument);
        // A verb pads each key and each value of a map.
        bytes = width
            .saturating_mul(1 + 2 * largest.entries)
            .saturating_add(bytes + largest.bytes);
        if width > MAX_WIDTH || bytes > MAX_FORMATTED {
            return Err(refusal(TemplateError::TooMuchOutput));
        }
        verbs += 1;
    }
    // Arguments that no verb takes are printed too.
    let bytes = bytes.max(Size::of_all(values).bytes);
    meter::charge(verbs * (CALL + largest.entries * ENTRY) + bytes * REWRITTEN_BYTE)
        .map_err(refusal)?;
    funcs::printf(args)
}

/// The greater of the width and the precision in the text after a `%`.
fn width(verb: &str, widest_argument: usize) -> usize {
    let flags = verb.split(char::is_alphabetic).next().unwrap_or_default();
    let starred = if flags.contains('*') {
        widest_argument
    } else {
        0
    };
    flags
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .fold(starred, usize::max)
}

fn as_width(value: &Value) -> Option<usize> {
    let Value::Number(number) = value else {
        return None;
    };
    number.as_i64()?.unsigned_abs().try_into().ok()
}

fn zeroed(args: &[Value]) -> Cow<'_, [Value]> {
    let is_missing = |arg: &Value| matches!(arg, Value::NoValue);
    if !args.iter().any(is_missing) {
        return args.into();
    }
    args.iter()
        .map(|arg| {
            if is_missing(arg) {
                "".into()
            } else {
                arg.clone()
            }
        })
        .collect()
}

fn string_function(name: &str, args: &[Value]) -> Result<Value, FuncError> {
    let scalar = |value: &Value| match value {
        Value::String(text) => Some(Scalar::Text(text.clone())),
        Value::Bool(flag) => Some(Scalar::Bool(*flag)),
        Value::Number(number) => number.as_i64().map(Scalar::Int),
        _ => None,
    };
    Ok(
        match strings::call(name, args.iter().map(scalar).collect()).map_err(FuncError::Generic)? {
            Scalar::Text(text) => text.into(),
            Scalar::Int(number) => number.into(),
            Scalar::Bool(flag) => flag.into(),
        },
    )
}
