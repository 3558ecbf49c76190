//! `render`: the tags that the claims in manifests would get, on volumes that have none yet.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use pvc_tagger_core::Pairs;
use pvc_tagger_core::index::{Collection, Feed, Index, Update};
use pvc_tagger_core::objects::{Claim, Holder, HolderId, HolderKind, Link, Parent, StoredRecord};
use pvc_tagger_core::observed::Observed;
use pvc_tagger_core::plan::Plan;
use pvc_tagger_core::planner::{Member, Planner};
use pvc_tagger_core::problem::{ObjectRef, Problem, Reason};
use pvc_tagger_core::resource::ResourceId;
use pvc_tagger_core::settings::Settings;
use serde::Serialize;

use super::Status;
use super::error::Error;
use super::flags::Flags;
use super::manifests::{self, Manifest};
use super::output::{self, Format, Issue, Page, RED};
use crate::cluster::policy::UncheckedSpec;
use crate::cluster::watch::Scope;
use crate::cluster::wire::{self, Metadata, Object, Spec};

/// As long as the name that a provisioner would choose.
const UNBORN_VOLUME: &str = "pvc-00000000-0000-0000-0000-000000000000";

#[derive(clap::Args)]
pub struct Arguments {
    /// A manifest, a directory of manifests, or - for standard input; may be repeated
    #[arg(short, long, value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, value_name = "NAME", default_value = "default")]
    namespace: String,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Serialize)]
struct Rendering {
    claims: Vec<Rendered>,
    /// Mistakes in other objects that no claim in the input runs into.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    problems: Vec<Issue>,
}

#[derive(Serialize)]
struct Rendered {
    namespace: Arc<str>,
    name: Arc<str>,
    tags: Pairs,
    problems: Vec<Issue>,
    #[serde(skip)]
    sources: BTreeMap<String, String>,
    #[serde(skip)]
    remark: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<Status, Error> {
    let (settings, warnings) = arguments.flags.settings()?;
    warnings.iter().for_each(|warning| output::note("warning", warning));
    let mut input = Input::new(&settings, arguments.flags.scope(), &arguments.namespace);
    for path in &arguments.filename {
        manifests::read(path)?.into_iter().try_for_each(|manifest| input.add(manifest))?;
    }
    let Input { index, claims, mistakes, .. } = input.finish();
    let planner = Planner::new(settings.clone());
    let claims: Vec<Rendered> = claims.iter().map(|claim| render(&planner, &index, claim)).collect();
    let is_reported = |mistake: &Issue| {
        claims.iter().flat_map(|claim| &claim.problems).any(|problem| problem.object == mistake.object)
    };
    let problems = mistakes.iter().map(Issue::from).filter(|mistake| !is_reported(mistake)).collect();
    if claims.is_empty() {
        output::note("note", "the input has no claims");
    }
    let rendering = Rendering { claims, problems };
    match arguments.output {
        Format::Json => output::json(&rendering)?,
        Format::Table => page(&rendering).print()?,
    }
    Ok(Status::found_if(
        !rendering.problems.is_empty() || rendering.claims.iter().any(|claim| !claim.problems.is_empty()),
    ))
}

struct Input<'a> {
    settings: &'a Settings,
    scope: Scope,
    default_namespace: Arc<str>,
    index: Index,
    claims: Vec<Claim>,
    positions: HashMap<ObjectRef, usize>,
    mistakes: Vec<Problem>,
}

impl<'a> Input<'a> {
    fn new(settings: &'a Settings, scope: Scope, namespace: &str) -> Self {
        let (index, claims, positions, mistakes) = Default::default();
        Self { settings, scope, default_namespace: namespace.into(), index, claims, positions, mistakes }
    }

    fn add(&mut self, manifest: Manifest) -> Result<(), Error> {
        let reads = |collection| self.scope.optional.contains(&collection);
        let update = match manifest.kind.as_str() {
            "PersistentVolumeClaim" => return self.parse(manifest).map(|claim| self.add_claim(claim, true)),
            "PersistentVolume" => self.parse::<wire::Volume>(manifest)?.into_update(self.settings),
            "Namespace" if reads(Collection::Namespaces) => self.namespace(self.parse(manifest)?),
            "StorageClass" if reads(Collection::Classes) => {
                self.parse::<wire::StorageClass>(manifest)?.into_update(self.settings)
            }
            "TagPolicy" if reads(Collection::Policies) => {
                let (file, policy) = (manifest.file.clone(), self.parse::<UncheckedSpec>(manifest)?);
                if let Some(field) = policy.spec.unknown_field() {
                    let cause = format!("TagPolicy {:?}: unknown field {field}", policy.metadata.name);
                    return Err(Error::Manifest { file, cause });
                }
                policy.into_update(self.settings)
            }
            "StatefulSet" => {
                let (inherits, set) = (reads(Collection::StatefulSets), self.parse::<wire::StatefulSet>(manifest)?);
                first_claims(&set).for_each(|claim| self.add_claim(claim, false));
                if !inherits {
                    return Ok(());
                }
                set.into_update(self.settings)
            }
            kind if is_misspelt(kind) => {
                return Err(Error::Manifest { cause: format!("the kind {kind:?} is misspelt"), file: manifest.file });
            }
            _ => return Ok(()),
        };
        self.mistakes.extend(mistakes(&update));
        self.index.apply(update);
        Ok(())
    }

    fn parse<S: Spec>(&self, Manifest { file, kind, body }: Manifest) -> Result<Object<S>, Error> {
        let name = ["name", "generateName"]
            .iter()
            .find_map(|field| body["metadata"][field].as_str())
            .unwrap_or_default()
            .to_owned();
        let fail = |cause: String| Error::Manifest { file: file.clone(), cause: format!("{kind} {name:?}: {cause}") };
        let mut object: Object<S> = serde_json::from_value(body).map_err(|error| {
            let hint =
                if error.to_string().ends_with("expected a string") { "; Kubernetes needs it in quotes" } else { "" };
            fail(format!("{error}{hint}"))
        })?;
        if name.is_empty() {
            return Err(fail("it has no metadata.name".to_owned()));
        }
        (object.metadata.name, object.metadata.uid) = (name.as_str().into(), Arc::default());
        if object.metadata.namespace.is_empty() {
            object.metadata.namespace = self.default_namespace.clone();
        }
        Ok(object)
    }

    /// As with `kubectl apply`, the last of two manifests of one claim counts. A template never beats a manifest.
    fn add_claim(&mut self, object: Object<wire::Claim>, replaces: bool) {
        let mut claim = object.spec.into_claim(object.metadata, true);
        claim.bound_to = claim.bound_to.filter(|name| !name.is_empty()).or_else(|| Some(UNBORN_VOLUME.into()));
        match self.positions.get(&claim.id) {
            Some(&position) if replaces => self.claims[position] = claim,
            Some(_) => {}
            None => {
                self.positions.insert(claim.id.clone(), self.claims.len());
                self.claims.push(claim);
            }
        }
    }

    /// With the label that the API server gives every Namespace.
    fn namespace(&self, mut object: Object<wire::Namespace>) -> Update {
        let Metadata { labels, name, .. } = &mut object.metadata;
        *labels = labels.iter().chain([("kubernetes.io/metadata.name", &**name)]).collect();
        object.into_update(self.settings)
    }

    /// The input stands for the whole cluster: a Namespace that it lacks has no labels of its own.
    fn finish(mut self) -> Self {
        self.index.apply(Update::Listed(Feed { collection: Collection::Policies, namespace: None }, None));
        for name in self.claims.iter().map(|claim| &claim.id.namespace) {
            if self.index.namespace(name).is_none() && self.scope.optional.contains(&Collection::Namespaces) {
                let metadata = Metadata { name: name.clone(), ..Metadata::default() };
                let update =
                    self.namespace(Object { metadata, spec: wire::Namespace {}, status: wire::Status::default() });
                self.index.apply(update);
            }
        }
        self
    }
}

/// Other kinds are skipped, so a near miss would pass for a manifest without claims.
fn is_misspelt(kind: &str) -> bool {
    let known = ["PersistentVolumeClaim", "PersistentVolume", "Namespace", "StorageClass", "TagPolicy", "StatefulSet"];
    !kind.chars().all(|c| c.is_ascii_alphanumeric())
        || known.iter().any(|known| *known != kind && known.eq_ignore_ascii_case(kind))
}

/// The claims of the set's first pod, as its controller would make them.
fn first_claims(set: &Object<wire::StatefulSet>) -> impl Iterator<Item = Object<wire::Claim>> {
    set.spec.volume_claim_templates.iter().cloned().map(|mut claim| {
        let metadata = &mut claim.metadata;
        metadata.name = format!("{}-{}-{}", metadata.name, set.metadata.name, set.spec.ordinals.start).into();
        metadata.namespace = set.metadata.namespace.clone();
        metadata.labels = metadata.labels.iter().chain(set.spec.selector.match_labels.iter()).collect();
        claim
    })
}

fn mistakes(update: &Update) -> Vec<Problem> {
    let unreadable = |Parent { id, tags, .. }: &Parent| {
        let (annotation, list) = tags.as_ref()?;
        Some(Problem::new(
            Reason::UnreadableTags,
            id,
            format!("Cannot read annotation {annotation} of {id}: {}.", list.unreadable.as_ref()?),
        ))
    };
    match update {
        Update::Namespace(namespace) => unreadable(&namespace.parent).into_iter().collect(),
        Update::Class(class) => unreadable(class).into_iter().collect(),
        Update::StatefulSet(set) => unreadable(&set.parent).into_iter().collect(),
        Update::Policy(policy) => policy
            .faults
            .iter()
            .map(|fault| Problem::new(Reason::InvalidTag, &policy.id, format!("{}: {fault}.", policy.id)))
            .collect(),
        _ => Vec::new(),
    }
}

fn render(planner: &Planner, index: &Index, claim: &Claim) -> Rendered {
    let id = HolderId { kind: HolderKind::PersistentVolume, name: claim.bound_to.clone().unwrap_or_default() };
    let typical = ResourceId::new(planner.settings().cloud.main_kind(), "the volume");
    let resource = index.holder(&id).and_then(|volume| planner.resource(volume).ok()).unwrap_or(&typical);
    let holder =
        Holder { id, target: None, link: Link::None, record: StoredRecord::default(), bytes: 0, released: false };
    let desired = planner.desired(index, claim, None, resource.service());
    let sources = desired
        .tags
        .values()
        .map(|tag| (tag.key.clone(), tag.written.origin.describe(&tag.written.key, &tag.key)))
        .collect();
    let remark = desired.hands_off.map(|why| why.to_string());
    let member = Member { holder: &holder, desired, owned: BTreeMap::new(), record_error: None };
    let plan = Plan::new(resource, &[member], &Observed::read(Pairs::default()), planner.settings());
    let problems = plan.problems.iter().flatten().map(Issue::from).collect();
    Rendered {
        namespace: claim.id.namespace.clone(),
        name: claim.id.name.clone(),
        tags: plan.set,
        problems,
        sources,
        remark,
    }
}

fn page(Rendering { claims, problems }: &Rendering) -> Page {
    let mut page = Page::default();
    let mut rows = Vec::new();
    for claim in claims {
        let mut name = format!("{}/{}", claim.namespace, claim.name);
        for (key, value) in claim.tags.iter() {
            rows.push([
                std::mem::take(&mut name),
                key.to_owned(),
                value.to_owned(),
                claim.sources.get(key).cloned().unwrap_or_default(),
            ]);
        }
        if claim.tags.is_empty() {
            rows.push([name, "(no tags)".to_owned(), String::new(), claim.remark.clone().unwrap_or_default()]);
        }
    }
    if !claims.is_empty() {
        page.table(["CLAIM", "KEY", "VALUE", "SOURCE"], rows);
    }
    let of_claims = claims.iter().flat_map(|claim| {
        claim.problems.iter().map(|problem| format!("{}/{}: {}", claim.namespace, claim.name, problem.message))
    });
    for (position, message) in of_claims.chain(problems.iter().map(|problem| problem.message.clone())).enumerate() {
        if position == 0 {
            page.blank();
        }
        page.line(RED, format!("! {message}"));
    }
    page
}
