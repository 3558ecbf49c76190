//! `inventory --listen` as the chart runs it, with its dashboard and alerts on a real Prometheus.

use pvc_tagger_testbed::aws::{Calls, Fault, Service};
use pvc_tagger_testbed::cluster::rbac;
use pvc_tagger_testbed::helm::items;
use pvc_tagger_testbed::names::aws_id;
use pvc_tagger_testbed::prometheus::Prometheus;
use pvc_tagger_testbed::wait;
use serde_json::{Value, json};

use crate::chart::{parse, read, render};
use crate::{policies, private_world};

#[test]
fn the_figures_follow_the_cloud_outlast_an_outage_and_answer_every_query() {
    let chart = render(
        "{inventory: {enabled: true, groupBy: [cost-center], every: 1s}, prometheusRule: {enabled: true}}",
    );
    let of_inventory = |kind| -> &Value {
        chart
            .all(kind)
            .into_iter()
            .find(|object| {
                object["metadata"]["name"]
                    .as_str()
                    .unwrap()
                    .contains("-inventory")
            })
            .unwrap()
    };
    let world = private_world();
    policies::create(&world, "payer", json!({"required": ["cost-center"]}));
    world.aws.add_backup_plan_by_tag("daily", "backup", "daily");
    let tagged = world.bind_with(
        world.spec(),
        &[("cost-center", "4200"), ("backup", "daily")],
    );
    world.aws.detach(&world.claim(&[]).resource);

    let reader = world
        .cluster
        .user(&rbac::rules_of(of_inventory("ClusterRole")));
    let arguments =
        items(&of_inventory("Deployment")["spec"]["template"]["spec"]["containers"][0]["args"]);
    let arguments: Vec<&str> = arguments
        .filter_map(Value::as_str)
        .filter(|word| !word.starts_with("--listen"))
        .collect();
    let pods = [(
        "a",
        world.command(&arguments).user(&reader).start_exporter(),
    )];
    let exporter = &pods[0].1;
    let cost = |center| {
        exporter.metrics().sum(
            "k8s_pvc_tagger_inventory_monthly_cost",
            &[("tag_cost_center", center)],
        )
    };
    wait::until_eq("the cost", Some(0.8), || cost("4200"));

    let prometheus = Prometheus::scrape("r-k8s-pvc-tagger-inventory", "ops", &pods);
    let dashboard = parse("dashboards/inventory.json");
    for query in
        items(&dashboard["panels"]).filter_map(|panel| panel["targets"][0]["expr"].as_str())
    {
        let query = query
            .replace("$cluster", ".*")
            .replace("$namespace", &world.namespace)
            .replace("$team", "tag_cost_center");
        let expects_zero = query.contains("unpriced");
        wait::until(&query, || {
            prometheus
                .query(&query)
                .iter()
                .any(|(_, value)| (*value == 0.0) == expects_zero)
        });
    }
    let rules = items(&of_inventory("PrometheusRule")["spec"]["groups"][0]["rules"]);
    let firing: Vec<_> = rules
        .filter(|rule| !prometheus.query(rule["expr"].as_str().unwrap()).is_empty())
        .map(|rule| &rule["alert"])
        .collect();
    assert_eq!(
        firing,
        [
            "PvcTaggerRequiredTagMissing",
            "PvcTaggerVolumeWithoutBackup"
        ]
    );

    world.aws.add(&tagged.resource, &[("cost-center", "4310")]);
    wait::until_eq("the figures to follow", [None, Some(0.8)], || {
        ["4200", "4310"].map(cost)
    });
    world
        .aws
        .inject(Fault::Outage, Calls::all().of(Service::Ec2));
    exporter.expect_log(&["not renewed"]);
    assert_eq!(
        (cost("4310"), world.aws.count(&Calls::writes())),
        (Some(0.8), 0)
    );
}

#[test]
fn orphans_that_cannot_be_listed_for_a_while_are_no_saving() {
    let world = private_world();
    let orphan = aws_id("vol");
    world.aws.add(
        &orphan,
        &[
            ("kubernetes.io/cluster/prod", "owned"),
            ("ebs.csi.aws.com/cluster", "true"),
        ],
    );
    world.aws.detach(&orphan);
    let exporter = world
        .command(&["inventory", "--cluster-name=prod", "--every=1s"])
        .start_exporter();
    exporter.expect_metric("inventory_volumes", &[("state", "orphan")], 1);
    world
        .aws
        .inject(Fault::Deny, Calls::action("DescribeVolumes"));
    exporter.expect_log(&["not renewed"]);
    exporter.expect_metric("inventory_volumes", &[("state", "orphan")], 1);
}

#[test]
fn the_chart_ships_the_dashboard_and_the_alerts() {
    for name in ["inventory.json", "inventory-alerts.yaml"] {
        assert_eq!(
            read(&format!("helm/files/{name}")),
            read(&format!("dashboards/{name}"))
        );
    }
}
