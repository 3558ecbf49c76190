//! Events, as `kubectl describe` finds them.

use serde_json::Value;

use super::Api;
use crate::wait;

#[derive(Clone, Debug)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub note: String,
    /// The kind, name and uid of the object it is about.
    pub kind: String,
    pub name: String,
    pub uid: String,
}

impl Event {
    fn from_json(event: &Value) -> Self {
        let text = |pointer| {
            event
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
                .to_owned()
        };
        Self {
            warning: event["type"] == "Warning",
            reason: text("/reason"),
            note: text("/message"),
            kind: text("/involvedObject/kind"),
            name: text("/involvedObject/name"),
            uid: text("/involvedObject/uid"),
        }
    }
}

impl Api {
    pub fn events(&self, namespace: &str) -> Vec<Event> {
        self.list(&format!("/api/v1/namespaces/{namespace}/events"))
            .iter()
            .map(Event::from_json)
            .collect()
    }

    /// The Events in `namespace` about the object called `name`.
    pub fn events_about(&self, namespace: &str, name: &str) -> Vec<Event> {
        let path = format!(
            "/api/v1/namespaces/{namespace}/events?fieldSelector=involvedObject.name={name}"
        );
        self.list(&path).iter().map(Event::from_json).collect()
    }

    /// Waits for an Event about `name` that has this reason and mentions all of `words`.
    #[track_caller]
    pub fn expect_event(&self, namespace: &str, name: &str, reason: &str, words: &[&str]) -> Event {
        wait::for_ok(
            &format!("a {reason} Event about {name} that mentions {words:?}"),
            || {
                let events = self.events_about(namespace, name);
                let wanted = |event: &&Event| {
                    event.reason == reason && words.iter().all(|word| event.note.contains(word))
                };
                events
                    .iter()
                    .find(wanted)
                    .cloned()
                    .ok_or_else(|| format!("found {events:#?}"))
            },
        )
    }
}
