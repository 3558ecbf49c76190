//! Where the real scheduler and controller manager put the pods.

use http::Method;
use pvc_tagger_testbed::control_loops::{ControlLoop, add_node, run_kubelets};
use pvc_tagger_testbed::helm::items;
use pvc_tagger_testbed::wait;
use serde_json::{Value, json};

use super::{deployment_path, release};

/// The pod's node, or `unschedulable` once the scheduler has found none.
fn place(pod: &Value) -> &str {
    let refused =
        items(&pod["status"]["conditions"]).any(|condition| condition["reason"] == "Unschedulable");
    pod["spec"]["nodeName"]
        .as_str()
        .unwrap_or(if refused { "unschedulable" } else { "waiting" })
}

#[test]
fn pods_land_where_the_values_say_and_move_when_they_change() {
    let world = crate::private_world();
    let _scheduler = ControlLoop::scheduler(&world.cluster);
    let _controllers =
        ControlLoop::controllers(&world.cluster, &["deployment", "replicaset", "disruption"]);
    // No pod is created in this namespace unless it meets the standard.
    world.api.label(
        &world.namespace_path(),
        "pod-security.kubernetes.io/enforce",
        Some("restricted"),
    );
    let reserved = json!([{"key": "reserved", "effect": "NoSchedule"}]);
    add_node(&world.api, "general-1", &[("pool", "general")], &json!([]));
    add_node(&world.api, "general-2", &[("pool", "general")], &json!([]));
    add_node(&world.api, "storage", &[("pool", "storage")], &json!([]));
    add_node(&world.api, "system", &[("pool", "system")], &reserved);

    let release = release(&world);
    let expect_places = |values: &Value, expected: &[&str]| {
        release.apply(&world.cluster, &values.to_string());
        wait::for_ok(&format!("pods on {expected:?} under {values}"), || {
            let pods = run_kubelets(&world.api, &world.namespace);
            let mut places: Vec<_> = pods.iter().map(place).collect();
            places.sort_unstable();
            if places == expected {
                Ok(())
            } else {
                Err(format!("found {places:?}"))
            }
        });
    };

    expect_places(
        &json!({"nodeSelector": {"pool": "general"}}),
        &["general-1", "general-2"],
    );
    let in_storage =
        json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["storage"]}]});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [in_storage]}});
    expect_places(
        &json!({"affinity": {"nodeAffinity": required}}),
        &["storage", "storage"],
    );
    // Without a toleration the new pod goes nowhere, and the old ones keep running.
    let mut on_system = json!({"nodeSelector": {"pool": "system"}});
    expect_places(&on_system, &["storage", "storage", "unschedulable"]);
    on_system["tolerations"] = json!([{"key": "reserved", "operator": "Exists"}]);
    expect_places(&on_system, &["system", "system"]);

    let budgets = format!(
        "/apis/policy/v1/namespaces/{}/poddisruptionbudgets",
        world.namespace
    );
    wait::until(
        "the rollout to end and the budget to count both pods",
        || {
            run_kubelets(&world.api, &world.namespace);
            let (deployment, budget) = (
                world.api.get(&deployment_path(&release)),
                world.api.list(&budgets).remove(0),
            );
            let counts = ["currentHealthy", "expectedPods", "disruptionsAllowed"]
                .map(|count| &budget["status"][count]);
            deployment["status"]["availableReplicas"] == 2 && counts == [2, 2, 1]
        },
    );
    let evict = |pod: &Value| {
        let name = pod["metadata"]["name"].as_str().unwrap();
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let path = format!("{}/pods/{name}/eviction", world.namespace_path());
        world
            .api
            .try_request(Method::POST, &path, Some(&eviction))
            .unwrap()
            .status
    };
    let pods = run_kubelets(&world.api, &world.namespace);
    wait::until_eq("one pod to be evicted", 201, || evict(&pods[0]));
    assert_eq!(evict(&pods[1]), 429, "the budget keeps the other");
}
