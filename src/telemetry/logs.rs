//! Log lines on stderr, as JSON with k8s-pvc-tagger's field names or as text. One event is always one line.
//!
//! A thread of their own writes them, so that a pipe which nobody reads costs lines and stops nothing.

use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use pvc_tagger_core::model::printable;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_appender::non_blocking::{ErrorCounter, NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

/// Enough for the lines of sixteen full batches that end together.
const BUFFERED_LINES: usize = 8192;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Json,
    Text,
}

#[must_use = "lines are written only for as long as the log is kept"]
pub struct Log {
    _guard: WorkerGuard,
}

impl Log {
    /// Gives the lines that are still buffered a moment to be written.
    pub fn flush(self) {
        // Dropping the guard prints a complaint if the buffer is full, which can block on the same pipe.
        let (done, flushed) = mpsc::channel();
        std::thread::spawn(move || {
            drop(self);
            _ = done.send(());
        });
        _ = flushed.recv_timeout(FLUSH_TIMEOUT);
    }
}

pub(super) fn dropped_lines() -> u64 {
    DROPPED
        .get()
        .map_or(0, |counter| counter.dropped_lines() as u64)
}

pub fn init(format: LogFormat, level: Level) -> Log {
    // Libraries repeat what we report once, and at debug level they may print credentials.
    let libraries = if level == Level::DEBUG {
        LevelFilter::WARN
    } else {
        LevelFilter::OFF
    };
    let targets = Targets::new()
        .with_default(libraries)
        .with_target(env!("CARGO_CRATE_NAME"), level);
    let buffer = NonBlockingBuilder::default()
        .lossy(true)
        .buffered_lines_limit(BUFFERED_LINES);
    let (writer, guard) = buffer.thread_name("log").finish(std::io::stderr());
    DROPPED.get_or_init(|| writer.error_counter());
    tracing_subscriber::registry()
        .with(targets)
        .with(LogLines { format, writer })
        .init();
    Log { _guard: guard }
}

struct LogLines {
    format: LogFormat,
    writer: NonBlocking,
}

impl<S: Subscriber> Layer<S> for LogLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = LogFields::default();
        event.record(&mut fields);
        let level = match *event.metadata().level() {
            Level::ERROR => "error",
            Level::WARN => "warning",
            Level::INFO => "info",
            _ => "debug",
        };
        let line = fields.line(self.format, level, &format!("{:.3}", Timestamp::now()));
        // There is nowhere to report a failure to log.
        _ = self.writer.clone().write_all(line.as_bytes());
    }
}

/// A field named so, and then its real name, holds JSON. It goes into a JSON line as it is, and not as a string.
const JSON_FIELD: &str = "json.";

#[derive(Default)]
struct LogFields {
    message: String,
    others: Vec<(&'static str, String)>,
}

impl LogFields {
    fn line(&self, format: LogFormat, level: &str, time: &str) -> String {
        let mut line = String::new();
        match format {
            LogFormat::Json => {
                let json = |text: &str| serde_json::Value::from(text).to_string();
                _ = write!(
                    line,
                    r#"{{"time":"{time}","level":"{level}","msg":{}"#,
                    json(&self.message)
                );
                for (name, value) in &self.others {
                    _ = match name.strip_prefix(JSON_FIELD) {
                        Some(name) => write!(line, r#","{name}":{value}"#),
                        None => write!(line, r#","{name}":{}"#, json(value)),
                    };
                }
                line.push('}');
            }
            LogFormat::Text => {
                _ = write!(line, "{time} {level:7} {}", printable(&self.message));
                for (name, value) in &self.others {
                    let name = name.trim_start_matches(JSON_FIELD);
                    let bare = !value.is_empty()
                        && value
                            .chars()
                            .all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c));
                    _ = if bare {
                        write!(line, " {name}={value}")
                    } else {
                        write!(line, " {name}={value:?}")
                    };
                }
            }
        }
        line + "\n"
    }
}

impl Visit for LogFields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => value.clone_into(&mut self.message),
            name => self.others.push((name, value.to_owned())),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_cannot_forge_a_line() {
        let fields = LogFields {
            message: "a\nb".into(),
            others: vec![("set", "x\"\n\u{1b}".into())],
        };
        assert_eq!(
            fields.line(LogFormat::Text, "info", "T"),
            "T info    a\\nb set=\"x\\\"\\n\\u{1b}\"\n"
        );
        assert_eq!(
            fields.line(LogFormat::Json, "info", "T"),
            "{\"time\":\"T\",\"level\":\"info\",\"msg\":\"a\\nb\",\"set\":\"x\\\"\\n\\u001b\"}\n"
        );
    }
}
