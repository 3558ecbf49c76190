//! Clouds that are slow to show a write or that damage other tags, on a paused clock.

use std::collections::HashMap;
use std::sync::Mutex;

use async_trait::async_trait;
use pvc_tagger_core::model::Kind;
use serde_json::Value;

use super::*;
use crate::cloud::{Capacity, Found, ListPage, Permission};

/// One resource, whose past states are what lagging reads return.
#[derive(Default)]
struct Cloud {
    history: Mutex<Vec<(Instant, StringMap)>>,
    read_lag: Duration,
    list_lag: Duration,
    lists_lag: bool,
    replaces_all_tags: bool,
}

fn id() -> ResourceId {
    ResourceId::new(Kind::AzureDisk, "disk")
}

fn original() -> StringMap {
    StringMap::from([("team", "a")])
}

impl Cloud {
    fn tags(&self, lag: Duration) -> StringMap {
        let history = self.history.lock().unwrap();
        history
            .iter()
            .rfind(|(written, _)| written.elapsed() >= lag)
            .map_or_else(original, |(_, tags)| tags.clone())
    }

    fn store(&self, tags: StringMap) {
        self.history.lock().unwrap().push((Instant::now(), tags));
    }

    /// The result and the detail of each step, by its name.
    async fn test(&self) -> HashMap<String, String> {
        let checks = run(self, &id(), &CancellationToken::new()).await.checks;
        let text = |field: &Value| field.as_str().unwrap_or_default().to_owned();
        let row = |check: Value| {
            (
                text(&check["name"]),
                format!("{}: {}", text(&check["result"]), text(&check["detail"])),
            )
        };
        assert_eq!(
            self.tags(Duration::ZERO).get(KEY),
            None,
            "the scratch tag is left"
        );
        checks
            .iter()
            .map(|check| row(serde_json::to_value(check).unwrap()))
            .collect()
    }
}

#[async_trait]
impl Driver for Cloud {
    fn capacity(&self) -> Capacity {
        Capacity {
            lists_lag: self.lists_lag,
            ..Capacity::ONE_BY_ONE
        }
    }

    async fn read(&self, _: &[ResourceId]) -> Result<HashMap<ResourceId, Found>, CloudError> {
        Ok(HashMap::from([(id(), self.tags(self.read_lag).into())]))
    }

    fn list_of(&self, _: &ResourceId) -> Option<String> {
        Some("group".to_owned())
    }

    /// The resource is on the second page.
    async fn list(&self, _: &str, cursor: Option<&str>) -> Result<ListPage, CloudError> {
        Ok(match cursor {
            None => ListPage {
                found: HashMap::new(),
                next: Some("2".to_owned()),
            },
            Some(_) => ListPage {
                found: HashMap::from([(id(), self.tags(self.list_lag).into())]),
                next: None,
            },
        })
    }

    async fn set(&self, _: &[ResourceId], tags: &StringMap) -> Result<(), CloudError> {
        let kept = self
            .tags(Duration::ZERO)
            .filter(|_, _| !self.replaces_all_tags);
        self.store(kept.iter().chain(tags.iter()).collect());
        Ok(())
    }

    async fn remove(&self, _: &[ResourceId], keys: &Keys) -> Result<(), CloudError> {
        self.store(
            self.tags(Duration::ZERO)
                .filter(|key, _| !keys.as_slice().iter().any(|to_remove| to_remove == key)),
        );
        Ok(())
    }

    async fn check(&self, _: Option<&ResourceId>) -> Vec<Permission> {
        Vec::new()
    }
}

#[tokio::test(start_paused = true)]
async fn each_step_says_how_long_its_write_took_to_show() {
    let cloud = Cloud {
        read_lag: Duration::from_secs(3),
        list_lag: Duration::from_secs(10),
        ..Cloud::default()
    };
    let steps = cloud.test().await;
    assert_eq!(
        steps["add the tag pvc-tagger-doctor"],
        "ok: it showed after 3.0 s"
    );
    assert_eq!(steps["read it in bulk"], "ok: it showed after 10.0 s");
    assert_eq!(steps["change its value"], "ok: it showed after 3.0 s");
    assert_eq!(steps["remove it"], "ok: it showed after 3.0 s");
}

#[tokio::test(start_paused = true)]
async fn a_write_that_never_shows_fails_and_its_removal_is_not_called_certain() {
    let steps = Cloud {
        read_lag: LIMIT * 10,
        ..Cloud::default()
    }
    .test()
    .await;
    assert_eq!(
        steps["add the tag pvc-tagger-doctor"],
        "failed: it did not show within 60 s"
    );
    assert!(steps["remove it"].starts_with("unchecked"), "{steps:?}");
}

#[tokio::test(start_paused = true)]
async fn a_stale_list_fails_only_where_the_controller_would_trust_it() {
    for (lists_lag, result) in [(false, "failed"), (true, "ok")] {
        let steps = Cloud {
            list_lag: LIMIT * 10,
            lists_lag,
            ..Cloud::default()
        }
        .test()
        .await;
        assert_eq!(
            steps["read it in bulk"],
            format!("{result}: it did not show within 60 s")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_tag_is_reported_with_its_value() {
    let steps = Cloud {
        replaces_all_tags: true,
        ..Cloud::default()
    }
    .test()
    .await;
    assert_eq!(
        steps["the other tags are as they were"],
        format!("failed: {} was {}", quoted("team"), quoted("a"))
    );
}
