//! The environment variables that stand for flags.

/// The variables that k8s-pvc-tagger reads, and their flags.
const LEGACY_VARIABLES: [(&str, &str); 5] = [
    ("AWS_REGION", "region"),
    ("WATCH_NAMESPACE", "watch-namespace"),
    ("NAMESPACE", "lease-lock-namespace"),
    ("DEBUG", "debug"),
    ("LOG_FORMAT", "log-format"),
];

/// `$NAMESPACE`, if it can be the name of one.
pub fn namespace() -> Option<String> {
    super::flags::values::dns_name(&std::env::var("NAMESPACE").ok()?)
        .ok()
        .filter(|name| !name.is_empty())
}

pub struct Variable {
    pub name: String,
    /// The long name of the flag that it sets.
    pub flag: String,
}

/// A variable that is set.
pub struct Assignment {
    pub variable: Variable,
    pub value: String,
}

impl Variable {
    pub fn legacy() -> impl Iterator<Item = Self> {
        LEGACY_VARIABLES.into_iter().map(|(name, flag)| Self {
            name: name.to_owned(),
            flag: flag.to_owned(),
        })
    }

    /// `PVC_TAGGER_<FLAG>`.
    pub fn of_flag(flag: &str) -> Self {
        let name = format!("PVC_TAGGER_{}", flag.to_uppercase().replace('-', "_"));
        Self {
            name,
            flag: flag.to_owned(),
        }
    }

    /// `None` if `lookup` finds nothing that is meant as a setting.
    pub fn read(self, lookup: impl Fn(&str) -> Option<String>) -> Option<Assignment> {
        let value = lookup(&self.name)?;
        // Kubernetes sets NAME_PORT=tcp://… for each Service, and one may well be called pvc-tagger-metrics.
        if value.is_empty() || value.starts_with("tcp://") {
            return None;
        }
        Some(Assignment {
            variable: self,
            value,
        })
    }
}

impl Assignment {
    /// The argument that has the same effect.
    pub fn word(&self) -> String {
        format!("--{}={}", self.variable.flag, self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_link_is_not_a_setting() {
        let read = |value: &str| Variable::of_flag("metrics-port").read(|_| Some(value.to_owned()));
        assert!(read("tcp://10.0.0.1:8001").is_none());
        assert_eq!(read("9").unwrap().word(), "--metrics-port=9");
    }
}
