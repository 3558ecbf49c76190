//! Remarks on one key, as `plan`, `apply` and `explain` show them.

use serde::Serialize;

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Remarks {
    /// Someone else's value that is about to be, or was, overwritten, and will be given back.
    pub overwritten: Option<String>,
    /// The value that is now to be given back.
    pub restored: Option<String>,
    /// Whether the value on the volume is taken for ours from now on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    /// The policy that removes or renames the key, whoever set it.
    #[serde(rename = "retiredBy", skip_serializing_if = "Option::is_none")]
    pub retired_by: Option<String>,
    pub hold: Option<HoldRemark>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct HoldRemark {
    /// `None` for a change that would be held, and is not on the Lease.
    pub id: Option<String>,
}

impl Remarks {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        if let Some(found) = &self.overwritten {
            remarks.push(format!("overwrites \"{found}\", which will be given back"));
        }
        if let Some(found) = &self.restored {
            remarks.push(format!("gives back \"{found}\""));
        }
        remarks.extend(self.adoption());
        remarks.extend(self.key_rule());
        remarks.extend(self.hold.as_ref().map(HoldRemark::remark));
        remarks
    }

    fn adoption(&self) -> Option<String> {
        self.adopted
            .then(|| "adopted, so it goes once no source names it".to_owned())
    }

    fn key_rule(&self) -> Option<String> {
        self.retired_by
            .as_ref()
            .map(|policy| format!("by {policy}"))
    }

    /// The remarks, to follow a line about the key.
    pub(super) fn suffix(&self) -> String {
        bracketed(&self.remarks())
    }

    /// The same, for a line that stands for many values.
    pub(super) fn suffix_without_values(&self) -> String {
        let remarks = [
            self.overwritten
                .is_some()
                .then(|| "overwrites values, which will be given back".to_owned()),
            self.restored
                .is_some()
                .then(|| "gives back values".to_owned()),
            self.adoption(),
            self.key_rule(),
            self.hold.as_ref().map(HoldRemark::remark),
        ];
        bracketed(&remarks.into_iter().flatten().collect::<Vec<_>>())
    }
}

impl HoldRemark {
    fn remark(&self) -> String {
        match &self.id {
            Some(id) => format!("held until `pvc-tagger approve {id}`"),
            None => "would be held".to_owned(),
        }
    }
}

fn bracketed(remarks: &[String]) -> String {
    if remarks.is_empty() {
        String::new()
    } else {
        format!(" [{}]", remarks.join("; "))
    }
}
