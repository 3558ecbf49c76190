//! `explain`: why one claim's volume has each of its tags, or none.

mod volume;

use pvc_tagger_core::desired::{Desired, Tag, WrittenTag};
use pvc_tagger_core::model::{Claim, Link, ResourceId, Service, StorageObject, StringMap, quoted};
use pvc_tagger_core::plan::Plan;

use super::backups::Backups;
use super::cluster_view::ClusterView;
use super::holds::{Asked, HoldForecast};
use super::view::ResourceView;
use super::{Error, ExitStatus, Selection, Session, proposal, readings, remarks};
use crate::cloud::{Connection, Found};
use crate::output;
use crate::output::backups::Backup;
use crate::output::explain::{
    DroppedTag, ExplainedTag, Explanation, OtherTag, Overridden, TagState,
};
use crate::output::remarks::Remarks;
use crate::output::{Format, ReportedProblem};

pub struct Options {
    pub subject: ExplainSubject,
    pub proposal: proposal::Options,
    pub format: Format,
}

pub enum ExplainSubject {
    Claim {
        namespace: String,
        name: String,
    },
    /// Its id in the cloud, or the name of its PersistentVolume.
    Volume(String),
}

/// The tags that a resource has, and what would be done about them.
struct PlannedTags {
    present: StringMap,
    plan: Plan,
    holds: HoldForecast,
}

impl PlannedTags {
    fn marks(&self, key: &str, service: Service) -> Remarks {
        remarks::of(key, service, &self.plan, &self.present, &self.holds)
    }
}

pub async fn run(session: &Session, options: &Options) -> Result<ExitStatus, Error> {
    let explanation = match &options.subject {
        ExplainSubject::Claim { namespace, name } => {
            explain_claim(session, namespace, name, options).await?
        }
        ExplainSubject::Volume(id) => volume::explain(session, id, options).await?,
    };
    explanation.print(options.format)?;
    Ok(ExitStatus::Clean)
}

async fn explain_claim(
    session: &Session,
    namespace: &str,
    name: &str,
    options: &Options,
) -> Result<Explanation, Error> {
    let mut explanation = Explanation {
        namespace: Some(namespace.to_owned()),
        claim: Some(name.to_owned()),
        ..Explanation::default()
    };
    if !session.config.scope.includes(namespace) {
        explanation.not_handled =
            Some("its namespace is not among those of --watch-namespace".to_owned());
        return Ok(explanation);
    }
    let selection = Selection {
        namespaces: Some(vec![namespace.to_owned()]),
        ..Selection::default()
    };
    let overlay = proposal::overlays(session, &options.proposal, selection.named())
        .await?
        .proposed;
    let mut cluster_view = ClusterView::load_with(session, &selection, overlay).await?;
    cluster_view.read_lease(session).await;
    for note in cluster_view.notes() {
        output::note(note);
    }
    let Some(claim) = cluster_view.index.claim(namespace, name) else {
        let verb = if options.proposal.deletions.is_empty() {
            "is"
        } else {
            "would be"
        };
        let was_its = |volume: &&StorageObject| matches!(&volume.link, Link::Claim(claim) if *claim.name == *name);
        let left = cluster_view.unclaimed_volumes().into_iter().find(was_its);
        let hint = left.map(|volume| {
            format!(
                "; its volume is still there: `pvc-tagger explain {}`",
                volume.id.name
            )
        });
        return Err(Error::Usage(format!(
            "there {verb} no claim {namespace}/{name}{}",
            hint.unwrap_or_default()
        )));
    };
    explanation.owners = cluster_view
        .index
        .owner_chain(claim, cluster_view.planner.settings())
        .into();
    explanation.volume = claim.bound_to().map(ToString::to_string);
    let id = match cluster_view.resource_of(claim) {
        Ok(id) => id,
        Err(why) => {
            explanation.not_handled = Some(why);
            if cluster_view.overlay.is_proposed && claim.bound_to().is_none() {
                describe_future_tags(&mut explanation, &cluster_view, claim);
            }
            return Ok(explanation);
        }
    };
    explanation.resource = Some(id.to_string());
    explanation.kind = Some(id.kind().noun());

    let connection = session.sign_in().await?;
    let readings = readings::read(&connection, [id.clone()], |_, _| false).await;
    let holds = HoldForecast::find(
        session,
        &connection,
        &cluster_view,
        &readings,
        Asked::OneClaim,
    )
    .await;
    let view = cluster_view.view(id, &readings);
    if let Some(failure) = view.failure() {
        explanation.problems.push(readings::problem(id, failure));
    }
    describe_tags(&mut explanation, claim, &view, holds);
    describe_backups(&mut explanation, session, &connection, id, view.found()).await;
    Ok(explanation)
}

/// As the volume is tagged now.
async fn describe_backups(
    explanation: &mut Explanation,
    session: &Session,
    connection: &Connection,
    id: &ResourceId,
    found: Option<&Found>,
) {
    if connection.account.is_none() || !session.config.looks_at_backups {
        return;
    }
    let backups = Backups::read(session, connection, &[id]).await;
    let coverage = backups.coverage(id, found);
    let details = &mut explanation.backup_details;
    for (plan, tags) in &coverage.plans {
        let by = if tags.is_empty() {
            "without a tag".to_owned()
        } else {
            format!("by {}", tags.join(" and "))
        };
        details.push(format!("The plan {} selects it {by}.", quoted(plan)));
    }
    if coverage.plans.is_empty() {
        details.push(coverage.doubt.as_ref().map_or_else(
            || "No plan selects it.".to_owned(),
            |why| format!("Whether a plan selects it is unknown: {why}."),
        ));
        details.extend(backups.suggestion(id, found));
    }
    explanation.backup = Some(Backup::new(coverage, None));
}

/// For a claim that has no volume yet.
fn describe_future_tags(explanation: &mut Explanation, cluster_view: &ClusterView, claim: &Claim) {
    let preview = cluster_view.preview(claim);
    explanation
        .problems
        .extend(preview.problems.iter().map(ReportedProblem::from));
    let service = match preview.service {
        Ok(service) => service,
        Err(skip) => {
            explanation.not_handled = Some(skip.to_string());
            return;
        }
    };
    // The values are the preview's. This only tells where each comes from.
    let claim = Claim {
        class: preview.class,
        ..claim.clone()
    };
    let desired = cluster_view
        .planner
        .desired(&cluster_view.index, &claim, None, service);
    for tag in desired.tags.values() {
        if let Some(value) = preview.tags.get(&tag.key) {
            let tag = explain_tag(tag, service, None);
            explanation.tags.push(ExplainedTag {
                value: Some(value.to_owned()),
                state: TagState::Pending,
                ..tag
            });
        }
    }
    explanation.dropped = dropped_tags(&desired);
}

fn dropped_tags(desired: &Desired) -> Vec<DroppedTag> {
    let mut tags = Vec::new();
    for dropped in &desired.dropped {
        tags.push(DroppedTag {
            key: dropped.key.clone(),
            source: dropped.origin.to_string(),
            why: dropped.why.clone(),
        });
    }
    tags
}

fn describe_tags(
    explanation: &mut Explanation,
    claim: &Claim,
    view: &ResourceView,
    holds: HoldForecast,
) {
    let (id, members) = (view.id, &view.input.members);
    let Some(position) = members
        .iter()
        .position(|member| member.desired.claim.id == claim.id)
    else {
        return;
    };
    let desired = &members[position].desired;
    let comparison = view.plan().ok().map(|plan| PlannedTags {
        present: view.tags(),
        plan,
        holds,
    });

    explanation.not_handled = desired.ignored.map(|why| why.to_string());
    for member in members {
        let other = &member.desired.claim.id;
        if *other != claim.id {
            explanation
                .shared_with
                .push(format!("{}/{}", other.namespace, other.name));
        }
    }

    // For a claim that is left alone, only the enforced tags have a value, and only they are of interest.
    let is_shown = |tag: &Tag| tag.value.is_some() || desired.ignored.is_none();
    for tag in desired.tags.values().filter(|tag| is_shown(tag)) {
        explanation
            .tags
            .push(explain_tag(tag, id.service(), comparison.as_ref()));
    }
    explanation.dropped = dropped_tags(desired);

    let Some(comparison @ PlannedTags { present, plan, .. }) = &comparison else {
        explanation
            .problems
            .extend(desired.problems.iter().map(ReportedProblem::from));
        return;
    };
    explanation
        .problems
        .extend(plan.problems[position].iter().map(ReportedProblem::from));
    for (key, value) in present.iter() {
        let identity = id.service().identity(key);
        if desired.tags.get(&*identity).is_some_and(is_shown) {
            continue;
        }
        explanation.others.push(OtherTag {
            key: key.to_owned(),
            value: value.to_owned(),
            owned: members
                .iter()
                .any(|member| member.record.source(&identity).is_some()),
            remove: plan
                .change_of(id.service(), &identity)
                .is_some_and(|change| change.to.is_none()),
            marks: comparison.marks(key, id.service()),
        });
    }
}

fn explain_tag(tag: &Tag, service: Service, comparison: Option<&PlannedTags>) -> ExplainedTag {
    let cloud_value =
        comparison.and_then(|comparison| service.lookup(&comparison.present, &tag.key));
    let marks = comparison
        .map(|comparison| comparison.marks(&tag.key, service))
        .unwrap_or_default();
    let state = match comparison {
        Some(_) if marks.restored.is_some() => TagState::Different,
        Some(comparison) => state(tag, cloud_value, &comparison.plan),
        None => TagState::Unknown,
    };
    let overridden = |lost: &WrittenTag| Overridden {
        source: lost.origin.to_string(),
        value: lost.template.clone(),
    };
    let written = &tag.written;
    ExplainedTag {
        key: tag.key.clone(),
        value: tag.value.clone(),
        source: written.origin.describe(&written.key, &tag.key),
        template: written
            .template
            .contains("{{")
            .then(|| written.template.clone()),
        overrode: tag.overrode.iter().map(overridden).collect(),
        state,
        cloud_value: cloud_value.map(str::to_owned),
        marks,
    }
}

fn state(tag: &Tag, cloud_value: Option<&str>, plan: &Plan) -> TagState {
    let Some(wanted) = tag.value.as_deref() else {
        return TagState::Held;
    };
    let will_be_set = plan
        .changes
        .iter()
        .any(|change| change.key == tag.key && change.to.as_deref() == Some(wanted));
    match cloud_value {
        None if will_be_set => TagState::Missing,
        Some(_) if will_be_set => TagState::Different,
        Some(value) if value == wanted => TagState::InSync,
        _ => TagState::Held,
    }
}
