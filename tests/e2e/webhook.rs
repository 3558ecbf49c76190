//! The validating webhook, as the chart registers it with a real API server and as kubectl shows it.

mod denials;
mod faults;
mod warnings;

use pvc_tagger_testbed::cluster::TAGS;
use pvc_tagger_testbed::tagger::{Launch, Output, Tagger};
use pvc_tagger_testbed::webhook::Webhook;
use pvc_tagger_testbed::{World, tools, wait};
use serde_json::{Value, json};

use crate::chart::render;
use crate::private_world;

const CONFIGURATIONS: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

/// A cluster of its own, since the webhook sees every StorageClass and TagPolicy.
struct Guarded {
    tagger: Tagger,
    webhook: Webhook,
    world: World,
}

impl Guarded {
    fn start() -> Self {
        Self::start_in(private_world())
    }

    /// Returns once the API server asks the webhook.
    fn start_in(world: World) -> Self {
        let webhook = Webhook::with_certificate();
        let tagger = webhook.attach(world.controller()).start();
        let values = json!({"webhook": {"enabled": true, "secretName": "tls", "caBundle": webhook.authority}});
        let mut configuration = render(&values.to_string())
            .one("ValidatingWebhookConfiguration")
            .clone();
        let hook = &mut configuration["webhooks"][0];
        hook["clientConfig"] =
            json!({"url": webhook.url(), "caBundle": hook["clientConfig"]["caBundle"]});
        // On a busy machine the chart's timeout would admit what a test expects to be refused.
        hook["timeoutSeconds"] = json!(30);
        world.create(CONFIGURATIONS, configuration);

        let guarded = Self {
            tagger,
            webhook,
            world,
        };
        wait::until("the webhook to be asked", || {
            guarded
                .try_out(&claim("probe", "{"))
                .stderr
                .contains("Cannot read")
        });
        guarded
    }

    fn kubectl(&self, arguments: &[&str]) -> Launch {
        let kubectl = Launch::new(tools::KUBECTL.path().unwrap()).user(&self.world.cluster.admin());
        kubectl
            .flag("namespace", &self.world.namespace)
            .args(arguments)
    }

    /// Applies `object` as a dry run.
    fn try_out(&self, object: &Value) -> Output {
        self.kubectl(&["apply", "--dry-run=server", "--validate=false", "-f", "-"])
            .stdin(object.to_string())
            .run()
    }

    /// What kubectl warns of as it admits `object`.
    #[track_caller]
    fn warnings(&self, object: &Value) -> String {
        self.try_out(object).expect_code(0).stderr
    }

    #[track_caller]
    fn refusal(&self, object: &Value) -> String {
        let refusal = self.try_out(object).expect_code(1).stderr;
        assert!(refusal.contains("denied the request"), "{refusal}");
        refusal
    }
}

fn claim(name: &str, tags: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "annotations": {TAGS: tags}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    })
}

fn stateful_set(template_tags: &str) -> Value {
    let labels = json!({"app": "db"});
    json!({
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": "db"},
        "spec": {
            "serviceName": "db",
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "db"}]}},
            "volumeClaimTemplates": [claim("data", template_tags)],
        },
    })
}
