//! The result of `doctor`.

use serde::Serialize;

use super::page::{Page, count};
use super::terminal::{DIM, GREEN, PLAIN, RED, YELLOW};
use super::{Error, Format, json};

pub struct Checkup {
    /// The service account whose rights were checked, as `namespace/name`; `None` for the caller's own.
    pub account: Option<String>,
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct Check {
    area: Area,
    name: String,
    result: CheckResult,
    detail: Option<String>,
    /// What does not work while the check fails.
    lost: Option<&'static str>,
    fix: Option<String>,
    /// Whether only something that writes tags needs it to pass.
    #[serde(skip)]
    is_writers: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Area {
    Cluster,
    Rbac,
    Cloud,
    #[serde(rename = "write-test")]
    WriteTest,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckResult {
    Ok,
    Failed,
    Unchecked,
}

impl Check {
    /// A check that has passed, until [`Self::failed`] or [`Self::unchecked`] says otherwise.
    pub fn new(area: Area, name: impl Into<String>) -> Self {
        Self {
            area,
            name: name.into(),
            result: CheckResult::Ok,
            detail: None,
            lost: None,
            fix: None,
            is_writers: false,
        }
    }

    pub fn failed(self, detail: impl ToString, lost: &'static str) -> Self {
        Self {
            result: CheckResult::Failed,
            detail: Some(detail.to_string()),
            lost: Some(lost),
            ..self
        }
    }

    /// It passes, with something that its reader should know.
    pub fn noting(self, detail: impl ToString) -> Self {
        Self {
            detail: Some(detail.to_string()),
            ..self
        }
    }

    /// If it has failed, this is what does not work.
    pub fn losing(self, lost: &'static str) -> Self {
        Self {
            lost: self.lost.and(Some(lost)),
            ..self
        }
    }

    pub fn of_writers(self, is_writers: bool) -> Self {
        Self { is_writers, ..self }
    }

    /// A writer's right that a reader lacks is no failure. The cloud's credentials are always the caller's own.
    pub fn for_reader(self, are_cluster_rights_own: bool) -> Self {
        if self.is_writers
            && self.result == CheckResult::Failed
            && (self.area == Area::Cloud || are_cluster_rights_own)
        {
            let detail = Some(
                "not allowed, and only the controller, `apply` and `untag` need it".to_owned(),
            );
            return Self {
                result: CheckResult::Ok,
                detail,
                lost: None,
                ..self
            };
        }
        self
    }

    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self {
            fix: Some(fix.into()),
            ..self
        }
    }

    pub fn unchecked(self, why: impl ToString) -> Self {
        Self {
            result: CheckResult::Unchecked,
            detail: Some(why.to_string()),
            ..self
        }
    }

    fn write(&self, page: &mut Page) {
        let (style, word) = match self.result {
            CheckResult::Ok if self.fix.is_some() => (YELLOW, "note"),
            CheckResult::Ok => (GREEN, "ok"),
            CheckResult::Failed => (RED, "FAILED"),
            CheckResult::Unchecked => (YELLOW, "not checked"),
        };
        let mut line = format!("  {word:11}  {}", self.name);
        if let Some(detail) = &self.detail {
            line += &format!(": {detail}");
        }
        page.line(style, line);
        let under_name = " ".repeat(15);
        if let Some(lost) = self.lost {
            page.line(DIM, format!("{under_name}Without it, {lost}."));
        }
        if let Some(fix) = &self.fix {
            page.line(PLAIN, format!("{under_name}Fix: {fix}"));
        }
    }
}

impl Checkup {
    pub fn total(&self, result: CheckResult) -> usize {
        self.checks
            .iter()
            .filter(|check| check.result == result)
            .count()
    }

    pub fn print(&self, format: Format) -> Result<(), Error> {
        match format {
            Format::Table => self.page().print(),
            Format::Json => json::print(&serde_json::json!({ "checks": self.checks })),
        }
    }

    fn page(&self) -> Page {
        let mut page = Page::default();
        for checks in self.checks.chunk_by(|a, b| a.area == b.area) {
            page.heading(self.title(checks[0].area));
            for check in checks {
                check.write(&mut page);
            }
        }
        let checks = count(self.checks.len(), "check");
        let failed = self.total(CheckResult::Failed);
        let unchecked = self.total(CheckResult::Unchecked);
        page.heading(format!(
            "{checks}: {failed} failed, {unchecked} not checked."
        ));
        page
    }

    fn title(&self, area: Area) -> String {
        match (area, &self.account) {
            (Area::Cluster, _) => "Cluster".to_owned(),
            (Area::Rbac, Some(account)) => format!("Rights of the service account {account}"),
            (Area::Rbac, None) => "Your rights in the cluster".to_owned(),
            (Area::Cloud, _) => "Cloud, with the credentials found here".to_owned(),
            (Area::WriteTest, _) => "Write test".to_owned(),
        }
    }
}
