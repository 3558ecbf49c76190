//! One call to the fake, and patterns that select calls for faults and assertions.

use crate::tags::Tags;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Service {
    Ec2,
    Efs,
    Fsx,
    Pricing,
    Backup,
    Dlm,
    Sts,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub service: Service,
    pub action: String,
    /// The ids it names, directly or in a filter.
    pub resources: Vec<String>,
    pub set: Tags,
    pub removed: Vec<String>,
    pub dry_run: bool,
    /// The access key id and the region it was signed with.
    pub caller: String,
    pub region: String,
    /// The error code it was refused with.
    pub error: Option<&'static str>,
}

impl Call {
    pub(super) fn new(service: Service, action: &str) -> Self {
        Self {
            service,
            action: action.to_owned(),
            resources: Vec::new(),
            set: Tags::new(),
            removed: Vec::new(),
            dry_run: false,
            caller: String::new(),
            region: String::new(),
            error: None,
        }
    }

    pub fn is_write(&self) -> bool {
        matches!(
            self.action.as_str(),
            "CreateTags" | "DeleteTags" | "TagResource" | "UntagResource"
        )
    }
}

/// A pattern of calls, such as `Calls::writes().to(id)`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Calls(Vec<Condition>);

#[derive(Clone, Debug)]
enum Condition {
    Writes(bool),
    Action(String),
    Service(Service),
    Resource(String),
    Key(String),
    Caller(String),
    Error(&'static str),
}

impl Calls {
    pub fn all() -> Self {
        Self::default()
    }

    /// Calls that add or remove tags, with `DryRun` or without.
    pub fn writes() -> Self {
        Self::all().and(Condition::Writes(true))
    }

    pub fn reads() -> Self {
        Self::all().and(Condition::Writes(false))
    }

    pub fn action(name: &str) -> Self {
        Self::all().and(Condition::Action(name.to_owned()))
    }

    pub fn of(self, service: Service) -> Self {
        self.and(Condition::Service(service))
    }

    /// Those that name this resource, alone or in a batch.
    pub fn to(self, id: &str) -> Self {
        self.and(Condition::Resource(id.to_owned()))
    }

    /// Those that set or remove this key.
    pub fn with_key(self, key: &str) -> Self {
        self.and(Condition::Key(key.to_owned()))
    }

    /// Those signed with this access key id.
    pub fn by(self, caller: &str) -> Self {
        self.and(Condition::Caller(caller.to_owned()))
    }

    pub fn refused_with(self, code: &'static str) -> Self {
        self.and(Condition::Error(code))
    }

    fn and(mut self, condition: Condition) -> Self {
        self.0.push(condition);
        self
    }

    pub fn matches(&self, call: &Call) -> bool {
        self.0.iter().all(|condition| match condition {
            Condition::Writes(writes) => call.is_write() == *writes,
            Condition::Action(action) => call.action == *action,
            Condition::Service(service) => call.service == *service,
            Condition::Resource(id) => call.resources.contains(id),
            Condition::Key(key) => call.set.contains_key(key) || call.removed.contains(key),
            Condition::Caller(caller) => call.caller == *caller,
            Condition::Error(code) => call.error == Some(code),
        })
    }
}
