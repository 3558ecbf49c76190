//! The fake AWS must refuse what AWS refuses, or tests that pass against it prove nothing.

use pvc_tagger_testbed::aws::{Calls, FakeAws, Fault};
use pvc_tagger_testbed::http::{Reply, client, send};
use pvc_tagger_testbed::quota::Quota;
use pvc_tagger_testbed::tags::{Pairs, tags};
use serde_json::{Value, json};

use crate::assert_mentions;
use crate::protection::{keys, valued};

const VOLUME: &str = "vol-00000001";
const SIGNED: &str = "AWS4-HMAC-SHA256 Credential=test/20250101/us-east-1/ec2/aws4_request";

fn account(existing: Pairs) -> FakeAws {
    let aws = FakeAws::start();
    aws.add(VOLUME, existing);
    aws
}

fn try_ec2(aws: &FakeAws, action: &str, query: &str) -> Option<Reply> {
    send(
        client()
            .post(aws.url())
            .header("authorization", SIGNED)
            .body(format!("Action={action}&{query}")),
    )
    .ok()
}

fn ec2(aws: &FakeAws, action: &str, query: &str) -> String {
    try_ec2(aws, action, query).unwrap().body
}

fn create_tag(aws: &FakeAws, key: &str, value: &str) -> String {
    ec2(
        aws,
        "CreateTags",
        &format!("ResourceId.1={VOLUME}&Tag.1.Key={key}&Tag.1.Value={value}"),
    )
}

#[test]
fn delete_tags_matches_values_and_without_keys_wipes_everything() {
    let aws = account(&[("a", "1"), ("b", "1"), ("aws:kept", "1")]);
    ec2(
        &aws,
        "DeleteTags",
        &format!("ResourceId.1={VOLUME}&Tag.1.Key=a&Tag.1.Value=&Tag.2.Key=b"),
    );
    assert_eq!(aws.tags(VOLUME), tags(&[("a", "1"), ("aws:kept", "1")]));
    ec2(&aws, "DeleteTags", &format!("ResourceId.1={VOLUME}"));
    assert_eq!(aws.tags(VOLUME), tags(&[("aws:kept", "1")]));
}

#[test]
fn a_bad_tag_a_bad_id_or_a_dry_run_writes_nothing() {
    let foreign = keys("foreign", 49);
    let aws = account(&valued(&foreign));
    for (key, value) in [
        ("AWS:x", "1"),
        (&"k".repeat(129), "1"),
        ("a", &"v".repeat(257)),
    ] {
        assert_mentions(&create_tag(&aws, key, value), &["InvalidParameterValue"]);
    }
    assert_mentions(
        &create_tag(&aws, "a", "1&ResourceId.2=vol-00000002"),
        &["InvalidVolume.NotFound", "vol-00000002"],
    );
    assert_mentions(
        &create_tag(&aws, "a", "1&Tag.2.Key=b&Tag.2.Value=1"),
        &["TagLimitExceeded"],
    );
    assert_mentions(
        &create_tag(&aws, "a", "1&DryRun=true"),
        &["DryRunOperation"],
    );
    assert_eq!(aws.tags(VOLUME), tags(&valued(&foreign)));
}

#[test]
fn describe_pages_and_limits_its_filters() {
    let aws = account(&[]);
    (2..=6).for_each(|index| aws.add(&format!("vol-0000000{index}"), &[]));
    let first = ec2(&aws, "DescribeVolumes", "MaxResults=5");
    let token = first
        .split("nextToken>")
        .nth(1)
        .unwrap()
        .trim_end_matches("</");
    let second = ec2(
        &aws,
        "DescribeVolumes",
        &format!("MaxResults=5&NextToken={token}"),
    );
    assert_eq!(
        [&first, &second].map(|page| page.matches("<volumeId>").count()),
        [5, 1]
    );

    let values: String = (1..=201)
        .map(|index| format!("&Filter.1.Value.{index}=vol-{index:08}"))
        .collect();
    assert_mentions(
        &ec2(
            &aws,
            "DescribeVolumes",
            &format!("Filter.1.Name=volume-id{values}"),
        ),
        &["FilterLimitExceeded"],
    );
    let both = format!("VolumeId.1={VOLUME}&MaxResults=5");
    assert_mentions(
        &ec2(&aws, "DescribeVolumes", &both),
        &["InvalidParameterCombination"],
    );
}

#[test]
fn an_empty_bucket_throttles_and_a_lost_reply_still_takes_effect() {
    let aws = account(&[]);
    aws.set_write_quota(Quota {
        burst: 1.0,
        per_second: 0.0,
    });
    aws.inject_times(Fault::LoseReply, Calls::writes(), 1);
    assert!(
        try_ec2(
            &aws,
            "CreateTags",
            &format!("ResourceId.1={VOLUME}&Tag.1.Key=a&Tag.1.Value=1")
        )
        .is_none()
    );
    assert_mentions(&create_tag(&aws, "b", "1"), &["RequestLimitExceeded"]);
    assert_eq!(aws.tags(VOLUME), tags(&[("a", "1")]));
}

#[test]
fn efs_checks_its_alphabet_and_fsx_its_arns() {
    let aws = FakeAws::start();
    aws.add("fs-00000001", &[]);
    let post = |path: &str, target: Option<&str>, body: Value| {
        let request = client()
            .post(format!("{}{path}", aws.url()))
            .header("authorization", SIGNED)
            .body(body.to_string());
        send(target.into_iter().fold(request, |request, target| {
            request.header("x-amz-target", target)
        }))
        .unwrap()
        .body
    };
    let comma = json!({"Tags": [{"Key": "a", "Value": "b,c"}]});
    assert_mentions(
        &post("/2015-02-01/resource-tags/fs-00000001", None, comma),
        &["BadRequest"],
    );
    let bare_id = json!({"ResourceARN": "fs-00000001", "Tags": [{"Key": "a", "Value": "b"}]});
    assert_mentions(
        &post(
            "/",
            Some("AWSSimbaAPIService_v20180301.TagResource"),
            bare_id,
        ),
        &["ResourceNotFound"],
    );
    assert!(aws.tags("fs-00000001").is_empty());
}
