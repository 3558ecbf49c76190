//! The result of `explain`.

mod owners;

use serde::Serialize;

use self::owners::ShownOwners;
use super::backups::Backup;
use super::page::Page;
use super::remarks::Remarks;
use super::terminal::{BOLD, DIM, GREEN, PLAIN, RED, YELLOW};
use super::{Error, Format, ReportedProblem, json};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// `None` for a volume that never had a claim here.
    pub namespace: Option<String>,
    pub claim: Option<String>,
    pub volume: Option<String>,
    pub resource: Option<String>,
    pub kind: Option<&'static str>,
    /// Why the claim's own tags are not applied.
    pub not_handled: Option<String>,
    pub shared_with: Vec<String>,
    #[serde(flatten)]
    pub owners: ShownOwners,
    pub backup: Option<Backup>,
    /// Which plans select the volume and by which tags, or what the nearest one wants.
    pub backup_details: Vec<String>,
    pub tags: Vec<ExplainedTag>,
    pub dropped: Vec<DroppedTag>,
    /// Tags on the resource that this claim does not ask for.
    pub others: Vec<OtherTag>,
    pub problems: Vec<ReportedProblem>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExplainedTag {
    pub key: String,
    pub value: Option<String>,
    pub source: String,
    pub template: Option<String>,
    pub overrode: Vec<Overridden>,
    pub state: TagState,
    pub cloud_value: Option<String>,
    #[serde(flatten)]
    pub marks: Remarks,
}

#[derive(Serialize)]
pub struct Overridden {
    pub source: String,
    pub value: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TagState {
    InSync,
    Missing,
    Different,
    /// It differs and is left so: frozen, outside a rule, outranked by another claim or tool, or without room.
    Held,
    /// The claim has no volume yet.
    Pending,
    Unknown,
}

#[derive(Serialize)]
pub struct DroppedTag {
    pub key: String,
    pub source: String,
    pub why: String,
}

#[derive(Serialize)]
pub struct OtherTag {
    pub key: String,
    pub value: String,
    pub owned: bool,
    pub remove: bool,
    #[serde(flatten)]
    pub marks: Remarks,
}

impl Explanation {
    pub fn print(&self, format: Format) -> Result<(), Error> {
        match format {
            Format::Table => self.page().print(),
            Format::Json => json::print(self),
        }
    }

    fn page(&self) -> Page {
        let mut page = Page::default();
        self.write_header(&mut page);
        for tag in &self.tags {
            tag.write(&mut page);
        }
        page.section("Dropped", RED, self.dropped.iter().map(DroppedTag::line));
        page.section(
            "Other tags on the resource",
            PLAIN,
            self.others.iter().map(OtherTag::line),
        );
        page.section("Backups", PLAIN, self.backup_details.clone());
        let problems = self
            .problems
            .iter()
            .filter(|problem| !self.is_shown_as_dropped(problem));
        page.section(
            "Problems",
            RED,
            problems.map(|problem| problem.message.clone()),
        );
        page
    }

    fn write_header(&self, page: &mut Page) {
        if let (Some(namespace), Some(claim)) = (&self.namespace, &self.claim) {
            page.line(BOLD, format!("Claim     {namespace}/{claim}"));
        }
        if let Some(volume) = &self.volume {
            page.line(PLAIN, format!("Volume    {volume}"));
        }
        if let (Some(id), Some(kind)) = (&self.resource, self.kind) {
            page.line(PLAIN, format!("Resource  {id} ({kind})"));
        }
        self.owners.write(page);
        for other in &self.shared_with {
            page.line(PLAIN, format!("Shared    with {other}"));
        }
        match &self.not_handled {
            Some(why) if self.tags.is_empty() || self.resource.is_none() => {
                page.line(YELLOW, format!("Not handled: {why}."))
            }
            Some(why) => page.line(
                YELLOW,
                format!("Not handled, but for enforced tags: {why}."),
            ),
            None if self.tags.is_empty() => page.line(DIM, "No source gives it a tag."),
            None => {}
        }
    }

    fn is_shown_as_dropped(&self, problem: &ReportedProblem) -> bool {
        self.dropped
            .iter()
            .any(|tag| problem.key.as_ref() == Some(&tag.key) && problem.message.contains(&tag.why))
    }
}

impl ExplainedTag {
    fn write(&self, page: &mut Page) {
        page.heading(format!(
            "{} = {}",
            self.key,
            self.value.as_deref().unwrap_or("(no usable value)")
        ));
        page.line(PLAIN, format!("  source    {}", self.source));
        if let Some(template) = &self.template {
            page.line(PLAIN, format!("  template  {template}"));
        }
        for Overridden { source, value } in &self.overrode {
            page.line(PLAIN, format!("  overrode  {value} from {source}"));
        }
        let found = match &self.cloud_value {
            Some(value) => format!("is \"{value}\""),
            None => "absent".to_owned(),
        };
        match self.state {
            TagState::InSync => page.line(GREEN, "  cloud     in sync"),
            TagState::Missing => page.line(YELLOW, "  cloud     absent; to be added"),
            TagState::Different => page.line(YELLOW, format!("  cloud     {found}; to be changed")),
            TagState::Held => page.line(RED, format!("  cloud     {found}; left so")),
            TagState::Pending => {
                page.line(YELLOW, "  cloud     to be added once there is a volume")
            }
            TagState::Unknown => page.line(RED, "  cloud     unknown"),
        }
        for remark in self.marks.remarks() {
            page.line(YELLOW, format!("  note      {remark}"));
        }
    }
}

impl DroppedTag {
    fn line(&self) -> String {
        format!("{} from {}: {}", self.key, self.source, self.why)
    }
}

impl OtherTag {
    /// A tag of a volume that has no claim.
    pub fn unclaimed(key: &str, value: &str) -> Self {
        Self {
            key: key.to_owned(),
            value: value.to_owned(),
            owned: false,
            remove: false,
            marks: Remarks::default(),
        }
    }

    fn line(&self) -> String {
        let remark = match (self.remove, self.owned) {
            (true, true) => "owned; to be removed",
            (true, false) => "not ours; to be removed",
            _ if self.marks.restored.is_some() => "owned; to be changed",
            (false, true) => "owned; kept",
            (false, false) => "not ours; never touched",
        };
        format!(
            "{} = {} ({remark}){}",
            self.key,
            self.value,
            self.marks.suffix()
        )
    }
}
