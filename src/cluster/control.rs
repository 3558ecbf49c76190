//! The annotations on the Lease, by which commands steer a running controller with no right that it lacks.
//! Commands write the [`ControlSpec`]. The leader writes its [`ControlStatus`] as it renews, and the next leader goes on from that
//! and from its [`Handover`].

use std::fmt;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{Api, ListParams, PostParams};
use pvc_tagger_core::handover::Handover;
use pvc_tagger_core::hold::HoldStatus;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::lease::holder;
use super::{ApiError, Cluster};

const ORDERS: &str = "pvc-tagger.io/orders";
const STATUS: &str = "pvc-tagger.io/status";
const HANDOVER: &str = "pvc-tagger.io/handover";
/// The leader rewrites the Lease every few seconds, so a command's write can lose the race.
const MAX_CONFLICTS: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ControlSpec {
    /// Any text that no earlier pause had. The leader repeats it once it writes nothing more.
    pub pause: Option<String>,
    /// Ids of held changes.
    pub approved: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ControlStatus {
    /// The pause that the leader has carried out.
    pub paused: Option<String>,
    /// Who has carried it out. A release that knows no pauses takes over the Lease with this annotation on it.
    pub paused_by: Option<String>,
    pub holds: HoldStatus,
}

/// What the leader has to tell. Version 0 is nothing yet, and leaves its predecessor's status standing.
#[derive(Clone, Debug, Default)]
pub struct ControlOutput {
    pub version: u64,
    pub status: ControlStatus,
    /// `None` leaves its predecessor's standing.
    pub handover: Option<Handover>,
}

/// What a renewal that worked brings back.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ControlInput {
    pub orders: ControlSpec,
    /// As it is now stored, and from which version of [`ControlOutput`].
    pub status: ControlStatus,
    pub version: u64,
    /// `None` if the last leader left none, as k8s-pvc-tagger does not.
    pub handover: Option<Handover>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredHandover {
    #[serde(flatten)]
    handover: Handover,
    /// The Lease's count of leaders when this was written. k8s-pvc-tagger raises that, and leaves annotations alone.
    lease_transitions: i32,
}

fn handover(lease: &Lease) -> Option<Handover> {
    let stored: StoredHandover = serde_json::from_str(lease.annotations().get(HANDOVER)?).ok()?;
    (stored.lease_transitions == lease.spec.as_ref()?.lease_transitions.unwrap_or(0))
        .then_some(stored.handover)
}

/// Puts `output` on `lease`, which is about to get `lease_transitions`. Returns what the leader then knows of it.
pub(super) fn exchange(
    lease: &mut Lease,
    output: &ControlOutput,
    leader: &str,
    lease_transitions: i32,
) -> ControlInput {
    // Nobody has led before a Lease is created, so no tag can be left from then.
    let handover = output
        .handover
        .or_else(|| handover(lease))
        .or_else(|| lease.spec.is_none().then(Handover::default));
    match handover.map(|handover| {
        serde_json::json!(StoredHandover {
            handover,
            lease_transitions
        })
    }) {
        Some(stored) => {
            _ = lease
                .annotations_mut()
                .insert(HANDOVER.to_owned(), stored.to_string())
        }
        None => _ = lease.annotations_mut().remove(HANDOVER),
    }
    let status = if output.version > 0 {
        output.status.clone()
    } else {
        read(lease, STATUS).unwrap_or_default()
    };
    // A new leader writes nothing before it has read its orders, so a pause that was in force still is.
    write(
        lease,
        STATUS,
        &ControlStatus {
            paused_by: status.paused.as_ref().map(|_| leader.to_owned()),
            ..status
        },
    );
    ControlInput {
        orders: orders(lease),
        status: read(lease, STATUS).unwrap_or_default(),
        version: output.version,
        handover,
    }
}

/// Orders that cannot be read may say to pause, and so they do until `resume` replaces them.
fn orders(lease: &Lease) -> ControlSpec {
    read(lease, ORDERS).unwrap_or_else(|_| ControlSpec {
        pause: Some("unreadable orders".to_owned()),
        ..ControlSpec::default()
    })
}

fn read<T: DeserializeOwned + Default>(lease: &Lease, annotation: &str) -> serde_json::Result<T> {
    lease
        .annotations()
        .get(annotation)
        .map_or_else(|| Ok(T::default()), |text| serde_json::from_str(text))
}

fn write<T: Serialize + Default + PartialEq>(lease: &mut Lease, annotation: &str, value: &T) {
    if *value == T::default() {
        lease.annotations_mut().remove(annotation);
    } else {
        lease
            .annotations_mut()
            .insert(annotation.to_owned(), serde_json::json!(value).to_string());
    }
}

/// A controller's Lease, as a command sees it.
#[derive(Clone, Debug)]
pub struct LeaseView {
    pub namespace: String,
    pub name: String,
    pub leader: Option<String>,
    pub orders: ControlSpec,
    pub status: ControlStatus,
    pub handover: Option<Handover>,
}

impl fmt::Display for LeaseView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl LeaseView {
    fn of(lease: &Lease) -> Self {
        let leader = lease.spec.as_ref().and_then(holder).map(str::to_owned);
        Self {
            namespace: lease.namespace().unwrap_or_default(),
            name: lease.name_any(),
            leader,
            orders: orders(lease),
            status: read(lease, STATUS).unwrap_or_default(),
            handover: handover(lease),
        }
    }

    /// Whether a pause is in force: the leader has confirmed it, or there is no leader and the next will find it.
    pub fn is_paused(&self) -> bool {
        let is_confirmed =
            self.status.paused == self.orders.pause && self.status.paused_by == self.leader;
        self.orders.pause.is_some() && (self.leader.is_none() || is_confirmed)
    }

    /// The Leases called `name`, in all namespaces.
    pub async fn everywhere(cluster: &Cluster, name: &str) -> Result<Vec<Self>, ApiError> {
        let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
        let leases =
            ApiError::timed(Api::<Lease>::all(cluster.client.clone()).list(&by_name)).await?;
        Ok(leases.iter().map(Self::of).collect())
    }

    /// `None` if there is no such Lease.
    pub async fn get(
        cluster: &Cluster,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Self>, ApiError> {
        let api = Api::<Lease>::namespaced(cluster.client.clone(), namespace);
        Ok(ApiError::timed(api.get_opt(name))
            .await?
            .as_ref()
            .map(Self::of))
    }

    /// Changes the orders by `edit`, which may be called more than once.
    pub async fn order(
        cluster: &Cluster,
        namespace: &str,
        name: &str,
        edit: impl Fn(&mut ControlSpec, &ControlStatus),
    ) -> Result<Self, ApiError> {
        let api = Api::<Lease>::namespaced(cluster.client.clone(), namespace);
        let mut conflicts = 0;
        loop {
            let mut lease = ApiError::timed(api.get(name)).await?;
            let mut view = Self::of(&lease);
            edit(&mut view.orders, &view.status);
            write(&mut lease, ORDERS, &view.orders);
            match ApiError::timed(api.replace(name, &PostParams::default(), &lease)).await {
                Err(error) if error.is_conflict() && conflicts < MAX_CONFLICTS => conflicts += 1,
                result => return result.map(|_| view),
            }
        }
    }
}
