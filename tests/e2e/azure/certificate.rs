//! Signing in with a client certificate.

use pvc_tagger_testbed::azure::ClientCertificate;

use super::Aks;
use crate::assert_mentions;

#[test]
fn the_file_is_understood_however_it_was_exported() {
    let aks = Aks::new();
    let (own, issuer) = (
        aks.cloud.register_certificate(),
        ClientCertificate::elliptic().certificate,
    );
    let bundle = format!(
        "Bag Attributes\n    localKeyID: 01\n{issuer}subject=CN = tagger\n{}{}",
        own.certificate, own.key
    );
    let from_windows = format!("\u{feff}{}", own.pem().replace('\n', "\r\n"));
    for pem in [
        own.pem(),
        own.pkcs1_key() + &own.certificate,
        bundle.clone(),
        from_windows,
    ] {
        aks.cloud
            .with_certificate(aks.doctor(), &pem)
            .run()
            .expect_code(0);
    }
    let with_chain = aks
        .doctor()
        .env("AZURE_CLIENT_SEND_CERTIFICATE_CHAIN", "True");
    aks.cloud
        .with_certificate(with_chain, &bundle)
        .run()
        .expect_code(0);

    let methods: Vec<_> = aks
        .cloud
        .sign_ins()
        .iter()
        .map(|sign_in| sign_in.method)
        .collect();
    assert_eq!(
        methods,
        [
            "certificate",
            "certificate",
            "certificate",
            "certificate",
            "certificate with chain"
        ]
    );
}

#[test]
fn a_renewed_certificate_needs_no_restart() {
    let aks = Aks::new();
    let claim = aks.claim(&[("team", "a")]);
    let _tagger = aks
        .cloud
        .with_certificate(aks.controller(), &aks.cloud.register_certificate().pem())
        .start();
    aks.cloud.expect_tags(&claim.resource, &[("team", "a")]);

    let renewed = aks.cloud.register_certificate();
    aks.cloud.expire_tokens(usize::MAX);
    claim.set_tags(&[("team", "b")]);
    claim.expect_event("CloudAccessDenied", &["client certificate", "AADSTS"]);
    aks.cloud.file("client.pem", &renewed.pem());
    aks.cloud.expect_tags(&claim.resource, &[("team", "b")]);
}

#[test]
fn an_unusable_file_is_named_with_the_cause_and_never_quoted() {
    let aks = Aks::new();
    let (own, other) = (
        aks.cloud.register_certificate(),
        ClientCertificate::elliptic(),
    );
    let secret_line = own.key.lines().nth(10).unwrap();
    let encrypted = own.pkcs1_key().replacen(
        '\n',
        "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-256-CBC,00\n\n",
        1,
    );
    let cases = [
        (own.certificate.clone(), "no unencrypted PEM key"),
        (
            own.pem().replace("PRIVATE KEY", "ENCRYPTED PRIVATE KEY"),
            "no unencrypted PEM key",
        ),
        (encrypted + &own.certificate, "no unencrypted PEM key"),
        (other.pem(), "not an RSA key"),
        (
            own.key.clone() + &other.certificate,
            "no certificate for its key",
        ),
        (own.pem().replace('\n', " "), "damaged"),
    ];
    for (pem, cause) in cases {
        let output = aks
            .cloud
            .with_certificate(aks.doctor(), &pem)
            .run()
            .expect_code(1);
        assert_mentions(&output.stdout, &["client.pem", cause]);
        assert!(
            !output.stdout.contains(secret_line) && !output.stderr.contains(secret_line),
            "{output:#?}"
        );
    }
    assert_eq!(aks.cloud.tokens_issued(), 0);
}
