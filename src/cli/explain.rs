//! `explain`: why one claim's volume has each of its tags, or none.

use anstyle::Style;
use pvc_tagger_core::Pairs;
use pvc_tagger_core::desired::{Tag, Written};
use pvc_tagger_core::objects::Claim;
use pvc_tagger_core::observed::Observed;
use pvc_tagger_core::plan::Plan;
use pvc_tagger_core::resource::{ResourceId, Service};
use serde::Serialize;

use super::Status;
use super::arguments::Typed;
use super::error::Error;
use super::flags::values::{self, List, Qualified};
use super::fleet::{self, Fleet, Selection, Session, Source};
use super::output::{self, BOLD, DIM, Format, GREEN, Issue, Page, RED, YELLOW};
use super::plan::unread;

#[derive(clap::Args)]
pub struct Arguments {
    /// The claim, as NAMESPACE/CLAIM or, with -n, by name
    #[arg(value_name = "NAMESPACE/CLAIM")]
    claim: String,
    /// The claim's namespace
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    pub source: Source,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    namespace: String,
    claim: String,
    volume: Option<String>,
    resource: Option<String>,
    kind: Option<&'static str>,
    /// Why the claim's own tags are not applied.
    not_handled: Option<String>,
    shared_with: Vec<String>,
    tags: Vec<Explained>,
    dropped: Vec<Dropped>,
    /// Tags on the resource that this claim does not ask for.
    others: Vec<Other>,
    problems: Vec<Issue>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explained {
    key: String,
    value: Option<String>,
    source: String,
    template: Option<String>,
    overrode: Vec<Overridden>,
    state: State,
    cloud_value: Option<String>,
}

#[derive(Serialize)]
struct Overridden {
    source: String,
    value: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    InSync,
    Missing,
    Different,
    /// It differs and is left so: frozen, outranked by another claim, or without room.
    Held,
    Unknown,
}

#[derive(Serialize)]
struct Dropped {
    key: String,
    source: String,
    why: String,
}

#[derive(Serialize)]
struct Other {
    key: String,
    value: String,
    owned: bool,
    remove: bool,
}

pub async fn run(arguments: &Arguments, typed: &Typed) -> Result<Status, Error> {
    let named = match &arguments.namespace {
        Some(namespace) if !arguments.claim.contains('/') => format!("{namespace}/{}", arguments.claim),
        _ => arguments.claim.clone(),
    };
    let Qualified { namespace, name } =
        values::qualified(&named).map_err(|_| Error::Usage(format!("{named:?} is not of the form NAMESPACE/CLAIM")))?;
    let session = Session::open(&arguments.source, typed).await?;
    let mut explanation = Explanation { namespace: namespace.clone(), claim: name.clone(), ..Explanation::default() };
    if session.flags.scope().includes(&namespace) {
        let fleet = Fleet::load(
            &session,
            &Selection { namespace: Some(List(vec![namespace.clone()])), ..Selection::default() },
        )
        .await?;
        let claim = fleet
            .index
            .claim(&namespace, &name)
            .ok_or_else(|| Error::Usage(format!("there is no claim {namespace}/{name}")))?;
        explanation.volume = claim.bound_to.as_deref().map(str::to_owned);
        match resource(&fleet, claim) {
            Ok(id) => {
                let reading = fleet::read(&session, &session.connect().await?, [id.clone()]).await.remove(id);
                explanation
                    .problems
                    .extend(reading.as_ref().and_then(|reading| Some(unread(id, reading.as_ref().err()?))));
                explanation.describe(&fleet, claim, id, reading.and_then(Result::ok));
            }
            Err(why) => explanation.not_handled = Some(why),
        }
    } else {
        explanation.not_handled = Some("its namespace is not among those of --watch-namespace".to_owned());
    }
    match arguments.output {
        Format::Json => output::json(&explanation)?,
        Format::Table => explanation.page().print()?,
    }
    Ok(Status::Clean)
}

fn resource<'a>(fleet: &'a Fleet, claim: &Claim) -> Result<&'a ResourceId, String> {
    let name = claim.bound_to.as_ref().ok_or("it is not bound to a volume yet")?;
    let volume = fleet.index.volume_of(claim);
    let volume = volume.ok_or_else(|| format!("{name} is not a PersistentVolume of a supported storage driver"))?;
    let binding = fleet.index.binding(volume).filter(|binding| binding.claim.id == claim.id);
    let binding = binding.ok_or_else(|| format!("the claimRef of its volume {name} names another claim"))?;
    fleet.planner.resource_of(binding).map_err(|skip| skip.to_string())
}

impl Explanation {
    fn describe(&mut self, fleet: &Fleet, claim: &Claim, id: &ResourceId, cloud: Option<Pairs>) {
        (self.resource, self.kind) = (Some(id.to_string()), Some(id.kind().noun()));
        let members = fleet.planner.members(&fleet.index, id);
        let Some(position) = members.iter().position(|member| member.desired.claim.id == claim.id) else { return };
        let (desired, service) = (&members[position].desired, id.service());
        let plan = cloud.clone().map(|tags| Plan::new(id, &members, &Observed::read(tags), fleet.planner.settings()));
        let others = members.iter().map(|member| &member.desired.claim.id).filter(|other| **other != claim.id);
        self.shared_with = others.map(|other| format!("{}/{}", other.namespace, other.name)).collect();
        self.not_handled = desired.hands_off.map(|why| why.to_string());
        let shown = |tag: &&Tag| tag.value.is_some() || desired.hands_off.is_none();
        self.tags = desired
            .tags
            .values()
            .filter(shown)
            .map(|tag| explained(tag, service, cloud.as_ref().zip(plan.as_ref())))
            .collect();
        for dropped in &desired.dropped {
            self.dropped.push(Dropped {
                key: dropped.key.clone(),
                source: dropped.origin.to_string(),
                why: dropped.why.clone(),
            });
        }
        for (key, value) in cloud.iter().flat_map(Pairs::iter) {
            let identity = service.identity(key);
            if !desired.tags.get(&*identity).is_some_and(|tag| shown(&tag)) {
                let owned = members.iter().any(|member| member.owned.contains_key(&*identity));
                let remove = plan.as_ref().is_some_and(|plan| plan.remove.contains_key(key));
                self.others.push(Other { key: key.to_owned(), value: value.to_owned(), owned, remove });
            }
        }
        self.problems
            .extend(plan.as_ref().map_or(&desired.problems, |plan| &plan.problems[position]).iter().map(Issue::from));
    }

    fn page(&self) -> Page {
        let (mut page, plain) = (Page::default(), Style::new());
        page.line(BOLD, format!("Claim     {}/{}", self.namespace, self.claim));
        self.volume.iter().for_each(|volume| page.line(plain, format!("Volume    {volume}")));
        self.resource.iter().zip(self.kind).for_each(|(id, kind)| page.line(plain, format!("Resource  {id} ({kind})")));
        self.shared_with.iter().for_each(|other| page.line(plain, format!("Shared    with {other}")));
        let exception = if self.tags.is_empty() { "" } else { ", but for enforced tags" };
        self.not_handled.iter().for_each(|why| page.line(YELLOW, format!("Not handled{exception}: {why}.")));
        if self.tags.is_empty() && self.not_handled.is_none() {
            page.line(DIM, "No source gives it a tag.");
        }
        for tag in &self.tags {
            page.blank();
            page.line(BOLD, format!("{} = {}", tag.key, tag.value.as_deref().unwrap_or("(no usable value)")));
            page.line(plain, format!("  source    {}", tag.source));
            tag.template.iter().for_each(|template| page.line(plain, format!("  template  {template}")));
            tag.overrode
                .iter()
                .for_each(|lost| page.line(plain, format!("  overrode  {} from {}", lost.value, lost.source)));
            let found = tag.cloud_value.as_ref().map_or_else(|| "absent".to_owned(), |value| format!("is \"{value}\""));
            match tag.state {
                State::InSync => page.line(GREEN, "  cloud     in sync"),
                State::Missing => page.line(YELLOW, "  cloud     absent; to be added"),
                State::Different => page.line(YELLOW, format!("  cloud     {found}; to be changed")),
                State::Held => page.line(RED, format!("  cloud     {found}; left so")),
                State::Unknown => page.line(RED, "  cloud     unknown"),
            }
        }
        let mut section = |title: &str, style, lines: Vec<String>| {
            if !lines.is_empty() {
                page.blank();
                page.line(BOLD, title);
                lines.iter().for_each(|line| page.line(style, format!("  {line}")));
            }
        };
        section(
            "Dropped",
            RED,
            self.dropped.iter().map(|tag| format!("{} from {}: {}", tag.key, tag.source, tag.why)).collect(),
        );
        let fate = |tag: &Other| match (tag.remove, tag.owned) {
            (true, _) => "owned; to be removed",
            (false, true) => "owned; kept",
            (false, false) => "not ours; never touched",
        };
        section(
            "Other tags on the resource",
            plain,
            self.others.iter().map(|tag| format!("{} = {} ({})", tag.key, tag.value, fate(tag))).collect(),
        );
        let is_new = |problem: &&Issue| {
            !self.dropped.iter().any(|tag| problem.key.as_ref() == Some(&tag.key) && problem.message.contains(&tag.why))
        };
        section("Problems", RED, self.problems.iter().filter(is_new).map(|problem| problem.message.clone()).collect());
        page
    }
}

fn explained(tag: &Tag, service: Service, cloud: Option<(&Pairs, &Plan)>) -> Explained {
    let cloud_value = cloud.and_then(|(tags, _)| service.lookup(tags, &tag.key));
    let state = match cloud {
        None => State::Unknown,
        Some((_, plan)) if tag.value.is_some() && plan.set.get(&tag.key) == tag.value.as_deref() => {
            if cloud_value.is_some() { State::Different } else { State::Missing }
        }
        Some(_) if tag.value.is_some() && cloud_value == tag.value.as_deref() => State::InSync,
        Some(_) => State::Held,
    };
    let overridden = |lost: &Written| Overridden { source: lost.origin.to_string(), value: lost.template.clone() };
    Explained {
        key: tag.key.clone(),
        value: tag.value.clone(),
        source: tag.written.origin.describe(&tag.written.key, &tag.key),
        template: Some(tag.written.template.clone()).filter(|template| template.contains("{{")),
        overrode: tag.overrode.iter().map(overridden).collect(),
        state,
        cloud_value: cloud_value.map(str::to_owned),
    }
}
