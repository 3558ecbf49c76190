//! The dashboard and the alerts, against a real Prometheus that scrapes running controllers.

use std::collections::BTreeMap;
use std::fs;

use pvc_tagger_testbed::aws::{Calls, Fault, Service};
use pvc_tagger_testbed::cluster::rbac;
use pvc_tagger_testbed::helm::items;
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::prometheus::{Prometheus, promtool};
use pvc_tagger_testbed::wait;
use serde_json::{Value, json};

use crate::chart::{parse, path, read, render};

/// What the ServiceMonitor of the release that [`render`] describes would call its targets.
const JOB: &str = "r-k8s-pvc-tagger";
const NAMESPACE: &str = "ops";

/// Each panel's queries by its title, with the variables filled in as Grafana would.
fn panel_queries(namespace: &str, job: &str) -> BTreeMap<String, Vec<String>> {
    let fill = |target: &Value| {
        let query = target["expr"].as_str().unwrap();
        query
            .replace("$namespace", namespace)
            .replace("$job", job)
            .replace("$__rate_interval", "5m")
    };
    let dashboard = parse("dashboards/pvc-tagger.json");
    let panels = items(&dashboard["panels"]).filter(|panel| panel["type"] != "row");
    panels
        .map(|panel| {
            (
                panel["title"].as_str().unwrap().to_owned(),
                items(&panel["targets"]).map(fill).collect(),
            )
        })
        .collect()
}

/// The chart's alerts whose condition holds now, with the service or capability they name.
fn alerting(prometheus: &Prometheus, rule: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for alert in items(&rule["spec"]["groups"][0]["rules"]) {
        for (labels, _) in prometheus.query(alert["expr"].as_str().unwrap()) {
            let about = labels["service"]
                .as_str()
                .or(labels["capability"].as_str())
                .unwrap_or(NAMESPACE);
            assert_eq!(
                (&labels["namespace"], &labels["job"]),
                (&json!(NAMESPACE), &json!(JOB))
            );
            found.push(format!("{} {about}", alert["alert"].as_str().unwrap()));
        }
    }
    found
}

#[test]
fn panels_and_alerts_report_what_the_controller_is_doing() {
    let world = crate::world();
    let user = world.cluster.user(&rbac::full_without("statefulsets"));
    let controller = world
        .controller()
        .user(&user)
        .flag("resync-interval", "2s")
        .flag("lease-duration", "1h");
    let controller = controller.arg("--lifecycle-tags");
    let healthy = world.claim(&[("team", "a")]);
    let _invalid = world.claim(&[("team", "a"), ("Name", "db")]);
    let denied = world.claim(&[("team", "a")]);
    let _throttled = world.bind(
        world
            .spec()
            .access_point(&aws_id("fsap"))
            .tags(&[("team", "a")]),
    );
    world
        .aws
        .inject(Fault::Deny, Calls::writes().to(&denied.resource));
    world
        .aws
        .inject(Fault::Throttle, Calls::all().of(Service::Efs));

    // Both stand by until Prometheus has seen them, so that the backfill shows in its rates.
    let held = json!({"holderIdentity": "another", "leaseDurationSeconds": 3600});
    let leases = format!(
        "/apis/coordination.k8s.io/v1/namespaces/{}/leases",
        world.namespace
    );
    let lease = world.create(
        &leases,
        json!({"metadata": {"name": "k8s-pvc-tagger"}, "spec": held}),
    );
    let mut pods = vec![("a", controller.clone().start()), ("b", controller.start())];
    let prometheus = Prometheus::scrape(JOB, NAMESPACE, &pods);
    wait::until_eq("both to be scraped", 2, || {
        prometheus.query("k8s_pvc_tagger_leader == 0").len()
    });
    world
        .api
        .patch(&lease, json!({"spec": {"holderIdentity": ""}}));
    wait::until("the backfill", || {
        world.aws.tags(&healthy.resource).contains_key("team")
    });
    let leads = pods
        .iter()
        .position(|(_, tagger)| tagger.metric("leader", &[]) > 0.0)
        .unwrap();
    let (leader_pod, leader) = pods.remove(leads);

    // A counter that has only just appeared has no rate, so edits and drift are repeated.
    let (panels, mut round) = (panel_queries(NAMESPACE, JOB), 0);
    wait::for_ok("every panel to have data", || {
        round += 1;
        let number = round.to_string();
        healthy.set_tags(&[("team", "a"), ("edit", &number)]);
        wait::until("the edit", || {
            world.aws.tags(&healthy.resource).get("edit") == Some(&number)
        });
        world.aws.remove_tag(&healthy.resource, "team");
        wait::until("the repair", || {
            world.aws.tags(&healthy.resource).contains_key("team")
        });
        let has_data = |query: &&String| {
            prometheus
                .query(query)
                .iter()
                .any(|(_, value)| value.is_finite())
        };
        panels
            .values()
            .flatten()
            .find(|query| !has_data(query))
            .map_or(Ok(()), |query| Err(format!("none for {query}")))
    });

    let shown = |title: &str, label: &str| -> Value {
        let series = prometheus.query(&panels[title][0]).into_iter();
        series
            .map(|(labels, value)| {
                (
                    labels[label].as_str().unwrap_or("value").to_owned(),
                    json!(value),
                )
            })
            .collect()
    };
    let expect_shown = |title, label, key: &str, value: f64| {
        wait::until_eq(&format!("{title}: {key}"), json!(value), || {
            shown(title, label)[key].take()
        });
    };
    expect_shown("Resources", "", "value", 4.0);
    expect_shown("In sync", "", "value", 0.25);
    expect_shown("Invalid", "", "value", 1.0);
    world.aws.detach(&healthy.resource);
    expect_shown("Unused volumes", "", "value", 1.0);
    expect_shown("Released volumes", "", "value", 0.0);
    expect_shown("Idle storage", "state", "unused", 10.0);
    expect_shown("Held changes", "", "value", 0.0);
    expect_shown("Paused", "job", JOB, 0.0);
    wait::until("the repairs to show", || {
        shown("Tags changed", "change")["added"].as_f64() > Some(0.0)
    });
    expect_shown("Problems by reason", "reason", "ProtectedTag", 1.0);
    expect_shown("Problems by reason", "reason", "CloudAccessDenied", 1.0);
    expect_shown(
        "Permissions and tag sources",
        "capability",
        "statefulsets",
        1.0,
    );
    expect_shown("Share throttled", "service", "efs", 1.0);
    expect_shown("Share throttled", "service", "ec2", 0.0);
    expect_shown("Leader", "pod", leader_pod, 1.0);
    expect_shown("Leader", "pod", pods[0].0, 0.0);
    expect_shown("Versions", "version", env!("CARGO_PKG_VERSION"), 2.0);

    for elsewhere in [
        panel_queries("another", JOB),
        panel_queries(NAMESPACE, "another"),
    ] {
        elsewhere
            .values()
            .flatten()
            .for_each(|query| assert_eq!(prometheus.query(query), [], "{query}"));
    }
    for variable in items(&parse("dashboards/pvc-tagger.json")["templating"]["list"])
        .filter(|v| v["type"] == "query")
    {
        let call = variable["query"]
            .as_str()
            .unwrap()
            .replace("$namespace", NAMESPACE);
        let (selector, label) = call
            .trim_start_matches("label_values(")
            .trim_end_matches(')')
            .rsplit_once(", ")
            .unwrap();
        let expected = if variable["name"] == "job" {
            JOB
        } else {
            NAMESPACE
        };
        wait::until(&call, || {
            prometheus
                .query(selector)
                .iter()
                .any(|(labels, _)| labels[label] == expected)
        });
    }

    let manifests = render("prometheusRule: {enabled: true}");
    let expect_alerts = |expected: &[&str], unexpected: &[&str]| {
        wait::for_ok(
            &format!("the alerts {expected:?} without {unexpected:?}"),
            || {
                let found = alerting(&prometheus, manifests.one("PrometheusRule"));
                let holds = |alert: &&str| found.iter().any(|found| found == alert);
                if expected.iter().all(holds) && !unexpected.iter().any(holds) {
                    Ok(())
                } else {
                    Err(format!("{found:?}"))
                }
            },
        );
    };
    expect_alerts(
        &[
            "PvcTaggerResourcesFailing ec2",
            "PvcTaggerThrottled efs",
            "PvcTaggerDegraded statefulsets",
        ],
        &[
            "PvcTaggerNoLeader ops",
            "PvcTaggerThrottled ec2",
            "PvcTaggerResyncStale ops",
        ],
    );
    let order = |orders: Value| {
        world.api.patch(
            &lease,
            json!({"metadata": {"annotations": {"pvc-tagger.io/orders": orders.to_string()}}}),
        );
    };
    order(json!({"pause": "for a test"}));
    expect_shown("Paused", "job", JOB, 1.0);
    expect_alerts(
        &["PvcTaggerPaused ops"],
        &["PvcTaggerResourcesFailing ec2", "PvcTaggerResyncStale ops"],
    );
    order(json!({}));
    expect_alerts(&["PvcTaggerResourcesFailing ec2"], &[]);

    // Killed, it keeps the Lease, so the standby cannot take over yet.
    leader.kill();
    expect_alerts(
        &["PvcTaggerNoLeader ops"],
        &["PvcTaggerResourcesFailing ec2"],
    );
}

#[test]
fn alerts_fire_when_they_should_and_only_then() {
    promtool()
        .args(["test", "rules"])
        .arg(path("dashboards/alerts.test.yaml"))
        .run()
        .expect_code(0);
}

#[test]
fn every_alert_has_a_test_and_a_runbook() {
    let (page, tests) = (
        read("docs/reference/monitoring.md"),
        read("dashboards/alerts.test.yaml"),
    );
    let files = ["dashboards/alerts.yaml", "dashboards/inventory-alerts.yaml"].map(parse);
    let rules: Vec<_> = files
        .iter()
        .flat_map(|file| items(&file["groups"][0]["rules"]))
        .collect();
    assert_eq!(page.matches("\n### PvcTagger").count(), rules.len());
    for rule in rules {
        let name = rule["alert"].as_str().unwrap();
        assert!(
            page.contains(&format!("\n### {name}\n")),
            "{name} has no runbook"
        );
        assert!(
            tests.contains(&format!("- alertname: {name}\n")),
            "{name} never fires in a test"
        );
        assert_eq!(
            rule["annotations"]["runbook"],
            format!("docs/reference/monitoring.md#{}", name.to_lowercase())
        );
    }
}

#[test]
fn the_chart_ships_the_same_dashboard_and_alerts() {
    // Helm reads no file outside the chart.
    for file in ["alerts.yaml", "pvc-tagger.json"] {
        assert!(
            read(&format!("dashboards/{file}")) == read(&format!("helm/files/{file}")),
            "copy {file} to helm/files"
        );
    }
    let manifests = render(&format!(
        "{}serviceMonitorNamespace: monitoring",
        read("examples/values/monitoring.yaml")
    ));
    let dashboard = manifests.one("ConfigMap");
    assert_eq!(
        dashboard["data"]["pvc-tagger.json"],
        read("dashboards/pvc-tagger.json")
    );
    assert_eq!(dashboard["metadata"]["labels"]["grafana_dashboard"], "1");

    let (monitor, service) = (manifests.one("ServiceMonitor"), manifests.one("Service"));
    assert_eq!(service["metadata"]["name"], JOB);
    assert_eq!(
        monitor["spec"]["namespaceSelector"]["matchNames"],
        json!([NAMESPACE])
    );
    assert_eq!(
        monitor["spec"]["endpoints"],
        json!([{"port": service["spec"]["ports"][1]["name"], "honorLabels": true}])
    );
    for (label, value) in monitor["spec"]["selector"]["matchLabels"]
        .as_object()
        .unwrap()
    {
        assert_eq!(&service["metadata"]["labels"][label], value);
    }
    let rule = manifests.one("PrometheusRule");
    for object in [monitor, rule] {
        assert_eq!(object["metadata"]["namespace"], "monitoring");
        assert_eq!(
            object["metadata"]["labels"]["release"],
            "kube-prometheus-stack"
        );
    }
    let rules = tempfile::NamedTempFile::new().unwrap();
    fs::write(&rules, rule["spec"].to_string()).unwrap();
    assert!(
        !rule.to_string().contains("job=~"),
        "every selector is narrowed to the release: {rule}"
    );
    promtool()
        .args(["check", "rules"])
        .arg(rules.path())
        .run()
        .expect_code(0);
}
