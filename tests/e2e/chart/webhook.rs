//! The webhook's certificate, and the way from the API server to the pod.

use pvc_tagger_testbed::helm::{Manifests, items};
use serde_json::{Value, json};

use super::{render, sample};
use crate::assert_mentions;

fn hook(manifests: &Manifests) -> &Value {
    &manifests.one("ValidatingWebhookConfiguration")["webhooks"][0]
}

#[test]
fn it_is_off_by_default() {
    let manifests = render("{}");
    assert!(manifests.all("ValidatingWebhookConfiguration").is_empty());
    assert!(
        !manifests
            .args()
            .iter()
            .any(|argument| argument.contains("webhook"))
    );
}

#[test]
fn cert_managers_certificate_reaches_the_pod_and_names_the_service() {
    let manifests = render("{webhook: {enabled: true}, volumes: [{name: mine, emptyDir: {}}]}");
    let (certificate, service) = (
        manifests.one("Certificate"),
        &hook(&manifests)["clientConfig"]["service"],
    );
    assert_eq!(
        certificate["spec"]["issuerRef"]["name"],
        manifests.one("Issuer")["metadata"]["name"]
    );
    assert_eq!(
        service["name"],
        manifests.one("Service")["metadata"]["name"]
    );
    assert_eq!(
        certificate["spec"]["dnsNames"],
        json!(["r-k8s-pvc-tagger.ops.svc"])
    );
    let annotations = &manifests.one("ValidatingWebhookConfiguration")["metadata"]["annotations"];
    assert_eq!(
        annotations["cert-manager.io/inject-ca-from"],
        "ops/r-k8s-pvc-tagger-webhook"
    );
    assert_eq!(certificate["metadata"]["name"], "r-k8s-pvc-tagger-webhook");

    let (volumes, mount) = (
        &manifests.pod()["volumes"],
        &manifests.container()["volumeMounts"][0],
    );
    assert_eq!(
        (&volumes[0]["name"], &volumes[1]["name"]),
        (&json!("mine"), &mount["name"])
    );
    assert_eq!(
        volumes[1]["secret"],
        json!({"secretName": certificate["spec"]["secretName"], "optional": true})
    );
    let directory = format!(
        "--webhook-cert-dir={}",
        mount["mountPath"].as_str().unwrap()
    );
    assert!(manifests.args().contains(&directory.as_str()));
}

#[test]
fn the_port_leads_from_the_api_server_to_the_process() {
    let peers = "[{ipBlock: {cidr: 10.0.0.0/28}}]";
    let manifests = render(&format!(
        "{{webhook: {{enabled: true, port: 10250}}, networkPolicy: {{enabled: true, webhookFrom: {peers}}}}}"
    ));
    let called = &hook(&manifests)["clientConfig"]["service"]["port"];
    let served = items(&manifests.one("Service")["spec"]["ports"])
        .find(|port| port["port"] == *called)
        .unwrap();
    let target = items(&manifests.container()["ports"])
        .find(|port| port["name"] == served["targetPort"])
        .unwrap();
    assert_eq!(target["containerPort"], 10250);
    assert!(manifests.args().contains(&"--webhook-port=10250"));
    let ingress = &manifests.one("NetworkPolicy")["spec"]["ingress"][1];
    assert_eq!(ingress["ports"][0]["port"], target["name"]);
    assert_eq!(ingress["from"][0]["ipBlock"]["cidr"], "10.0.0.0/28");
}

#[test]
fn it_can_be_turned_on_in_values_that_are_reused_from_before_it_had_a_port() {
    assert!(
        render("webhook: {enabled: true, port: null}")
            .args()
            .contains(&"--webhook-port=9443")
    );
}

#[test]
fn a_given_secret_needs_its_authority_and_no_cert_manager() {
    for bundle in ["-----BEGIN", "LS0tLS1CRUdJTg=="] {
        let manifests = render(
            &json!({"webhook": {"enabled": true, "secretName": "tls", "caBundle": bundle}})
                .to_string(),
        );
        assert_eq!(
            hook(&manifests)["clientConfig"]["caBundle"],
            "LS0tLS1CRUdJTg=="
        );
        assert_eq!(manifests.pod()["volumes"][0]["secret"]["secretName"], "tls");
        assert!(manifests.all("Certificate").is_empty() && manifests.all("Issuer").is_empty());
    }
    let refusal = sample()
        .template("webhook: {enabled: true, secretName: tls}")
        .run()
        .expect_code(1);
    assert_mentions(&refusal.stderr, &["webhook.caBundle"]);
}

#[test]
fn it_leaves_out_its_own_namespace_and_kube_system() {
    let manifests = render("webhook: {enabled: true}");
    let left_out = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["ops", "kube-system"]});
    assert_eq!(
        hook(&manifests)["namespaceSelector"]["matchExpressions"],
        json!([left_out])
    );
}
