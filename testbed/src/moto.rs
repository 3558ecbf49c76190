//! moto, an AWS emulator written by others: a second reading of the protocols.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::aws::REGION;
use crate::http::{client, send};
use crate::names::unique_name;
use crate::port::Port;
use crate::process::{Process, log_tail};
use crate::reaper::scratch_dir;
use crate::tags::{Pairs, Tags};
use crate::{tools, wait};

/// moto's `server` extra would add every other service's dependencies.
const PACKAGES: &[&str] = &["moto[ec2,efs]==5.2.7", "flask", "flask-cors"];
const START_PATIENCE: Duration = Duration::from_secs(300);

pub struct Moto {
    _process: Process,
    port: Port,
    _dir: TempDir,
}

impl Moto {
    pub fn start() -> Result<Self> {
        let (dir, port) = (scratch_dir(), Port::reserve());
        let log = dir.path().join("moto.log");
        let mut command = Command::new(tools::python_with(PACKAGES)?);
        command
            .args([
                "-m",
                "moto.server",
                "--host=127.0.0.1",
                &format!("--port={port}"),
            ])
            .current_dir(dir.path());
        command
            .env_clear()
            .env("HOME", dir.path())
            .env("AWS_EC2_METADATA_DISABLED", "true");
        command.env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false");
        let mut process = Process::spawn_logged(&mut command, &log)?;
        let ready = wait::poll(START_PATIENCE, || match process.status() {
            Some(_) => Ok(false),
            None => send(client().get(format!("http://127.0.0.1:{port}/moto-api/"))).map(|_| true),
        });
        ensure!(
            matches!(ready, Ok(true)),
            "moto did not start:\n{}",
            log_tail(&log, 10)
        );
        Ok(Self {
            _process: process,
            port,
            _dir: dir,
        })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Creates an EBS volume with these tags and returns its id.
    pub fn create_volume(&self, tags: Pairs) -> Result<String> {
        let zone = format!("{REGION}a");
        let created = self.ec2(&[
            ("Action", "CreateVolume"),
            ("Size", "10"),
            ("AvailabilityZone", &zone),
        ])?;
        let id = element(&created, "volumeId")?;
        for &(key, value) in tags {
            self.ec2(&[
                ("Action", "CreateTags"),
                ("ResourceId.1", &id),
                ("Tag.1.Key", key),
                ("Tag.1.Value", value),
            ])?;
        }
        Ok(id)
    }

    /// Creates an EFS file system and an access point with these tags, and returns both ids.
    pub fn create_access_point(&self, tags: Pairs) -> Result<(String, String)> {
        let create = |collection: &str, body: Value, field: &str| {
            let created = self.efs(
                client()
                    .post(format!("{}/2015-02-01/{collection}", self.url()))
                    .json(&body),
            )?;
            created[field]
                .as_str()
                .map(str::to_owned)
                .with_context(|| format!("moto gave no {field}"))
        };
        let file_system = create(
            "file-systems",
            json!({"CreationToken": unique_name("token")}),
            "FileSystemId",
        )?;
        let tags: Vec<_> = tags
            .iter()
            .map(|(key, value)| json!({"Key": key, "Value": value}))
            .collect();
        let request =
            json!({"ClientToken": unique_name("token"), "FileSystemId": file_system, "Tags": tags});
        Ok((
            file_system,
            create("access-points", request, "AccessPointId")?,
        ))
    }

    /// The tags of a volume or an access point.
    pub fn tags(&self, id: &str) -> Result<Tags> {
        if id.starts_with("vol-") {
            let described = self.ec2(&[("Action", "DescribeVolumes"), ("VolumeId.1", id)])?;
            let tag = Regex::new(r"<key>([^<]*)</key>\s*(?:<value>([^<]*)</value>|<value\s*/>)")?;
            let text = |part: Option<regex::Match>| unescape(part.map_or("", |part| part.as_str()));
            return Ok(tag
                .captures_iter(&described)
                .map(|found| (text(found.get(1)), text(found.get(2))))
                .collect());
        }
        let listed =
            self.efs(client().get(format!("{}/2015-02-01/resource-tags/{id}", self.url())))?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Ok(listed["Tags"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tag| (text(&tag["Key"]), text(&tag["Value"])))
            .collect())
    }

    fn ec2(&self, parameters: Pairs) -> Result<String> {
        call(
            "ec2",
            client()
                .post(self.url())
                .form(&[parameters, &[("Version", "2016-11-15")]].concat()),
        )
    }

    fn efs(&self, request: RequestBuilder) -> Result<Value> {
        Ok(serde_json::from_str(&call("elasticfilesystem", request)?)?)
    }
}

/// moto picks the service from the credential's scope and checks no signature.
fn call(service: &str, request: RequestBuilder) -> Result<String> {
    let scope = format!("testbed/20250101/{REGION}/{service}/aws4_request");
    let authorization =
        format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0");
    match send(request.header("authorization", authorization))? {
        reply if reply.status < 300 => Ok(reply.body),
        reply => bail!("moto answered {}: {}", reply.status, reply.body),
    }
}

fn element(document: &str, name: &str) -> Result<String> {
    let text = document
        .split_once(&format!("<{name}>"))
        .and_then(|(_, rest)| rest.split_once('<'));
    Ok(text
        .with_context(|| format!("moto gave no {name}"))?
        .0
        .to_owned())
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&quot;", "\"")
        .replace("&amp;", "&")
}
