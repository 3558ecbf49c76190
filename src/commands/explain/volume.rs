//! `explain` for a volume that is named by its id in the cloud, as a bill names it, or by its PersistentVolume.

use pvc_tagger_core::handle;
use pvc_tagger_core::model::{Cloud, Link, ResourceId, StorageKind, StorageObject, quoted};
use pvc_tagger_core::record::{Decoded, Record};

use super::{Options, explain_claim};
use crate::commands::cluster_view::ClusterView;
use crate::commands::{Error, Selection, Session, readings};
use crate::output::explain::{Explanation, OtherTag};

pub async fn explain(
    session: &Session,
    written: &str,
    options: &Options,
) -> Result<Explanation, Error> {
    let cluster_view = ClusterView::load(session, &Selection::default()).await?;
    let wanted = bare_id(written);
    let mut volumes: Vec<&StorageObject> = cluster_view
        .index
        .storage_objects()
        .filter(|storage| is_called(storage, &wanted))
        .collect();
    volumes.sort_by_key(|volume| (volume.is_released(), &volume.id));
    if let Some(other) = volumes
        .iter()
        .find(|volume| volume.target != volumes[0].target)
    {
        let (written, one, other) = (quoted(written), &volumes[0].id, &other.id);
        return Err(Error::Usage(format!(
            "{written} could mean {one} or {other}; give the whole id"
        )));
    }

    let bindings = volumes
        .iter()
        .filter_map(|volume| cluster_view.index.binding(volume));
    if let Some(oldest) = bindings.min_by_key(|binding| (binding.claim.created, &binding.claim.id))
    {
        return explain_claim(
            session,
            &oldest.claim.id.namespace,
            &oldest.claim.id.name,
            options,
        )
        .await;
    }
    let Some(volume) = volumes.first() else {
        return explain_stranger(session, written, &wanted).await;
    };
    let mut explanation = Explanation {
        volume: Some(volume.id.name.to_string()),
        ..Explanation::default()
    };
    if let Link::Claim(claim) = &volume.link {
        explanation.namespace = Some(claim.namespace.to_string());
        explanation.claim = Some(claim.name.to_string());
    }
    explanation.not_handled = Some(why_unclaimed(session, volume));
    if let Ok(id) = cluster_view.planner.resource(volume) {
        add_cloud_tags(session, id, &mut explanation).await?;
        let decoded = cluster_view
            .index
            .record(volume)
            .and_then(|text| Record::decode(text, id).ok());
        let record = decoded.map(Decoded::into_own).unwrap_or_default();
        for tag in &mut explanation.others {
            tag.owned = record.source(&id.service().identity(&tag.key)).is_some();
        }
    }
    Ok(explanation)
}

/// Without what an ARN, a URL or an in-tree handle has around it.
fn bare_id(written: &str) -> String {
    let id = written.trim().trim_end_matches('/').to_lowercase();
    if id.starts_with("arn:") || id.starts_with("aws://") {
        return id.rsplit('/').next().unwrap_or_default().to_owned();
    }
    match id.split_once("/projects/") {
        Some((_, rest)) => format!("projects/{rest}"),
        None => id,
    }
}

fn is_called(storage: &StorageObject, wanted: &str) -> bool {
    let is_id = |id: &ResourceId| {
        let own_name = id.as_str().rsplit('/').next().unwrap_or_default();
        id.as_str().eq_ignore_ascii_case(wanted) || own_name.eq_ignore_ascii_case(wanted)
    };
    let names_it = matches!(&storage.target, Some(Ok(id)) if is_id(id));
    storage.id.kind == StorageKind::PersistentVolume && (names_it || *storage.id.name == *wanted)
}

fn why_unclaimed(session: &Session, volume: &StorageObject) -> String {
    match (
        volume.link.namespace(),
        volume
            .released
            .as_ref()
            .and_then(|released| released.since)
            .map(pvc_tagger_core::idle::day),
    ) {
        (_, Some(day)) => format!("its claim is gone, and the volume was released on {day}"),
        _ if volume.is_released() => "its claim is gone, and the volume is released".to_owned(),
        (Some(namespace), _) if !session.config.scope.includes(namespace) => {
            "its namespace is not among those of --watch-namespace".to_owned()
        }
        _ => "the volume is not bound to a claim".to_owned(),
    }
}

/// For a disk that no PV names.
async fn explain_stranger(
    session: &Session,
    written: &str,
    wanted: &str,
) -> Result<Explanation, Error> {
    let target = match session.config.settings.cloud {
        Cloud::Aws => handle::in_tree_ebs(wanted),
        Cloud::Gcp => handle::csi_volume("pd.csi.storage.gke.io", wanted, &[]),
        Cloud::Azure => handle::in_tree_azure(wanted),
    };
    let Some(Ok(id)) = target else {
        return Err(Error::Usage(format!(
            "no PersistentVolume has the name or the volume id {}; a claim is given as NAMESPACE/CLAIM",
            quoted(written)
        )));
    };
    let mut explanation = Explanation {
        not_handled: Some("no PersistentVolume names it".to_owned()),
        ..Explanation::default()
    };
    if add_cloud_tags(session, &id, &mut explanation).await? == Existence::Gone {
        return Err(Error::Usage(format!(
            "no PersistentVolume names {id}, and it is not in this account and region"
        )));
    }
    Ok(explanation)
}

#[derive(PartialEq)]
enum Existence {
    Gone,
    Possible,
}

async fn add_cloud_tags(
    session: &Session,
    id: &ResourceId,
    explanation: &mut Explanation,
) -> Result<Existence, Error> {
    explanation.resource = Some(id.to_string());
    explanation.kind = Some(id.kind().noun());
    let connection = session.sign_in().await?;
    match readings::read(&connection, [id.clone()], |_, _| false)
        .await
        .remove(id)
    {
        Some(Ok(found)) => explanation.others.extend(
            found
                .tags
                .iter()
                .map(|(key, value)| OtherTag::unclaimed(key, value)),
        ),
        Some(Err(failure)) => {
            explanation.problems.push(readings::problem(id, &failure));
            if readings::is_gone(&failure) {
                return Ok(Existence::Gone);
            }
        }
        None => {}
    }
    Ok(Existence::Possible)
}
