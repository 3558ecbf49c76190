//! What one test works with: a namespace, a fake AWS of its own, and the binary under test.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use http::Method;
use serde_json::Value;

use crate::aws::{Calls, FakeAws};
use crate::cluster::rbac::User;
use crate::cluster::{Api, Claim, ClaimSpec, Cluster, rbac};
use crate::tagger::{Launch, Tagger};
use crate::tags::{Pairs, tags};
use crate::wait;

pub struct World {
    pub api: Api,
    pub aws: FakeAws,
    pub namespace: String,
    pub cluster: Arc<Cluster>,
    binary: PathBuf,
    controller_user: OnceLock<User>,
    leftovers: Mutex<Vec<String>>,
}

impl World {
    /// A world in the shared cluster. Its taggers must keep to its own namespaces.
    pub fn new(binary: impl AsRef<Path>) -> Self {
        Self::in_cluster(binary, Cluster::shared())
    }

    /// A world with a control plane of its own, which takes seconds to start.
    pub fn private(binary: impl AsRef<Path>) -> Self {
        Self::in_cluster(
            binary,
            Arc::new(Cluster::start().unwrap_or_else(|error| panic!("{error:#}"))),
        )
    }

    pub fn in_cluster(binary: impl AsRef<Path>, cluster: Arc<Cluster>) -> Self {
        let mut world = Self {
            api: cluster.api.clone(),
            aws: FakeAws::start(),
            namespace: String::new(),
            cluster,
            binary: binary.as_ref().to_owned(),
            controller_user: OnceLock::new(),
            leftovers: Mutex::default(),
        };
        world.namespace = world.another_namespace();
        world
    }

    /// Creates a namespace whose volumes are deleted with this world.
    pub fn another_namespace(&self) -> String {
        let namespace = self.cluster.namespace();
        self.delete_at_end(format!(
            "/api/v1/persistentvolumes?labelSelector=testbed/namespace={namespace}"
        ));
        namespace
    }

    pub fn namespace_path(&self) -> String {
        format!("/api/v1/namespaces/{}", self.namespace)
    }

    /// Creates an object that is deleted with this world, and returns its path.
    #[track_caller]
    pub fn create(&self, collection: &str, object: Value) -> String {
        let created = self.api.create(collection, object);
        let path = format!(
            "{collection}/{}",
            created["metadata"]["name"].as_str().unwrap_or_default()
        );
        self.delete_at_end(path.clone());
        path
    }

    fn delete_at_end(&self, path: String) {
        self.leftovers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(path);
    }

    /// A claim to pass to [`Self::bind`].
    pub fn spec(&self) -> ClaimSpec {
        ClaimSpec::new(&self.namespace)
    }

    /// Creates a bound claim, and its resource in the fake AWS unless that exists.
    pub fn bind(&self, spec: ClaimSpec) -> Claim {
        self.bind_with(spec, &[])
    }

    /// As [`Self::bind`], for a resource that already carries `existing`.
    pub fn bind_with(&self, spec: ClaimSpec, existing: Pairs) -> Claim {
        self.aws.add(spec.resource(), existing);
        spec.create(&self.api)
    }

    /// Creates a bound EBS claim whose annotation asks for these tags.
    pub fn claim(&self, tags: Pairs) -> Claim {
        self.bind(self.spec().tags(tags))
    }

    /// The controller, watching this world's namespace with the rights of [`rbac::full`].
    pub fn controller(&self) -> Launch {
        let user = self
            .controller_user
            .get_or_init(|| self.cluster.user(&rbac::full()));
        self.launch(user)
            .flag("lease-lock-namespace", &self.namespace)
    }

    /// A subcommand, run by the cluster's administrator on this world's namespace.
    pub fn command(&self, arguments: &[&str]) -> Launch {
        self.launch(&self.cluster.admin()).args(arguments)
    }

    fn launch(&self, user: &User) -> Launch {
        Launch::new(&self.binary)
            .aws(&self.aws.url())
            .user(user)
            .flag("watch-namespace", &self.namespace)
    }

    /// Waits until the claim's resource holds exactly these tags.
    #[track_caller]
    pub fn expect_tags(&self, claim: &Claim, expected: Pairs) {
        self.aws.expect_tags(&claim.resource, expected);
    }

    /// Asserts that the claim's resource holds exactly these tags now.
    #[track_caller]
    pub fn assert_tags(&self, claim: &Claim, expected: Pairs) {
        assert_eq!(
            self.aws.tags(&claim.resource),
            tags(expected),
            "the tags of {}",
            claim.resource
        );
    }

    /// Waits until the tagger has dealt with every earlier change to claims and volumes, so that a test can
    /// assert what did not happen. Watches keep their order, so it tags one more claim and lets the queue empty.
    #[track_caller]
    pub fn settle(&self, tagger: &Tagger) {
        let probe = self.claim(&[("probe", "1")]);
        wait::until("a later claim to be tagged", || {
            self.aws.tags(&probe.resource).contains_key("probe")
        });
        tagger.expect_metric("resources", &[("state", "pending")], 0);
        tagger.expect_metric("queue_depth", &[("priority", "urgent")], 0);
        tagger.expect_metric("queue_depth", &[("priority", "background")], 0);
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // Every later tagger in a shared cluster would have to list these.
        for path in self
            .leftovers
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
        {
            let _ = self.api.try_request(Method::DELETE, path, None);
        }
        if !std::thread::panicking() {
            let deletions = self.aws.calls(&Calls::action("DeleteTags"));
            let keyless: Vec<_> = deletions
                .iter()
                .filter(|call| call.removed.is_empty())
                .collect();
            assert!(
                keyless.is_empty(),
                "DeleteTags without keys wipes every tag: {keyless:?}"
            );
        }
    }
}
