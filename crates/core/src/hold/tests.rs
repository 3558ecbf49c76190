use super::*;
use crate::model::{Kind, ObjectKind};
use crate::plan::Loss;

const LIMIT: usize = 2;

struct Scene {
    holds: Holds,
    now: Duration,
}

fn object(kind: ObjectKind, namespace: &str, name: &str) -> ObjectRef {
    ObjectRef {
        kind,
        namespace: namespace.into(),
        name: name.into(),
        uid: name.into(),
    }
}

fn namespace(name: &str) -> Cause {
    Cause::Object(object(ObjectKind::Namespace, "", name))
}

fn policy() -> Cause {
    Cause::Object(object(ObjectKind::TagPolicy, "", "backup"))
}

fn removal(key: &str) -> Change {
    let loss = Some(Loss {
        kind: LossKind::Removal,
        edit_scope: EditScope::Namespace,
    });
    Change {
        loss,
        ..Change::new(key, Some("old"), None, "namespace".to_owned())
    }
}

fn volume(tenant: &str, number: usize) -> ResourceId {
    ResourceId::new(Kind::EbsVolume, &format!("vol-{tenant}{number}"))
}

impl Scene {
    fn after(hold_status: HoldStatus) -> Self {
        Self {
            holds: Holds::new(LIMIT, hold_status, Duration::ZERO),
            now: Duration::ZERO,
        }
    }

    fn plan(&mut self, tenant: &str, volumes: usize, changes: &[Change], cause: Cause) {
        let (claim, cause) = (
            object(ObjectKind::PersistentVolumeClaim, tenant, "data"),
            Arc::new(cause),
        );
        for number in 0..volumes {
            let edit = Edit {
                edit_scope: cause.edit_scope(),
                cause: &cause,
                claim: &claim,
            };
            self.holds
                .review(&volume(tenant, number), changes, &edit, self.now);
        }
    }

    fn admits(&self, tenant: &str, change: &Change) -> bool {
        let (claim, cause) = (
            object(ObjectKind::PersistentVolumeClaim, tenant, "data"),
            Arc::new(namespace(tenant)),
        );
        self.holds.admits(
            &volume(tenant, 0),
            change,
            &Edit {
                edit_scope: EditScope::Namespace,
                cause: &cause,
                claim: &claim,
            },
        )
    }

    fn wait(&mut self, seconds: u64) -> Vec<HoldEvent> {
        self.now += Duration::from_secs(seconds);
        let events = self.holds.judge(
            Planned {
                changes: self.now,
                resyncs: self.now,
            },
            self.now,
        );
        self.holds.saved(self.holds.version(), &mut Vec::new());
        events
    }

    fn held(&self) -> Vec<(String, usize)> {
        self.holds
            .hold_status()
            .held
            .into_iter()
            .map(|held| (held.cause, held.volumes))
            .collect()
    }
}

#[test]
fn two_tenants_that_drop_the_same_key_get_a_hold_each_and_keep_them_through_a_restart() {
    for seconds_apart in [0, 5] {
        let mut scene = Scene::after(HoldStatus::default());
        scene.plan("a", 4, &[removal("team")], namespace("a"));
        scene.wait(seconds_apart);
        scene.plan("b", 3, &[removal("team")], namespace("b"));
        scene.wait(5);
        assert_eq!(
            scene.held(),
            [("Namespace/a".to_owned(), 4), ("Namespace/b".to_owned(), 3)]
        );

        let hold_status = scene.holds.hold_status();
        let mut scene = Scene::after(hold_status.clone());
        scene.plan("a", 4, &[removal("team")], Cause::Start);
        scene.plan("b", 3, &[removal("team")], Cause::Start);
        scene.wait(5);
        assert_eq!(scene.holds.hold_status(), hold_status);
    }
}

#[test]
fn a_small_change_does_not_join_another_sources_hold() {
    let mut scene = Scene::after(HoldStatus::default());
    scene.plan("a", 4, &[removal("team")], namespace("a"));
    scene.wait(5);
    scene.plan("b", 1, &[removal("team")], namespace("b"));
    scene.wait(5);
    assert_eq!(scene.held(), [("Namespace/a".to_owned(), 4)]);
    assert!(scene.admits("b", &removal("team")));
}

#[test]
fn a_tenant_that_never_stops_editing_delays_another_only_so_long() {
    let mut scene = Scene::after(HoldStatus::default());
    scene.plan("calm", 1, &[removal("team")], namespace("calm"));
    for second in 0..12 {
        let edit = Change {
            to: Some(second.to_string()),
            ..removal("team")
        };
        scene.plan("busy", 1, &[edit], namespace("busy"));
        scene.wait(1);
    }
    assert!(scene.admits("calm", &removal("team")));
}

#[test]
fn a_tenant_cannot_crowd_other_holds_off_the_list() {
    let mut scene = Scene::after(HoldStatus::default());
    let many: Vec<Change> = (0..2 * MAX_LISTED)
        .map(|number| removal(&format!("key{number}")))
        .collect();
    scene.plan("loud", 9, &many, namespace("loud"));
    scene.plan("quiet", 3, &[removal("team")], namespace("quiet"));
    scene.plan("any", 3, &[removal("backup")], policy());
    scene.wait(5);
    let causes: Vec<String> = scene.held().into_iter().map(|(cause, _)| cause).collect();
    assert_eq!(
        causes[..3],
        ["TagPolicy/backup", "Namespace/loud", "Namespace/quiet"]
    );
}

#[test]
fn no_tenant_can_make_the_hold_status_too_large_for_the_lease() {
    let mut scene = Scene::after(HoldStatus::default());
    let long = |number: usize| Change {
        from: Some("\u{1}".repeat(256)),
        ..removal(&format!("{number}{}", "\u{7}".repeat(500)))
    };
    for tenant in 0..60 {
        let tenant = format!("{tenant:063}");
        scene.plan(&tenant, 3, &[long(0), long(1)], namespace(&tenant));
    }
    for round in 0..80 {
        let keys: Vec<Change> = (0..50)
            .map(|number| removal(&format!("key-{round}-{number}")))
            .collect();
        scene.plan(&format!("small{round}"), 1, &keys, namespace("small"));
    }
    scene.wait(5);
    let bytes = serde_json::to_string(&scene.holds.hold_status())
        .unwrap()
        .len();
    assert!((150_000..230_000).contains(&bytes), "{bytes}");
}

#[test]
fn a_new_leader_knows_a_holds_cause_and_whom_to_tell_of_its_end() {
    let mut scene = Scene::after(HoldStatus::default());
    scene.plan("a", 3, &[removal("backup")], policy());
    scene.wait(5);
    let hold_status: HoldStatus =
        serde_json::from_str(&serde_json::to_string(&scene.holds.hold_status()).unwrap()).unwrap();

    let mut scene = Scene::after(hold_status.clone());
    scene.plan("a", 3, &[removal("backup")], Cause::Start);
    scene.wait(5);
    let mut releases = Vec::new();
    let events = scene
        .holds
        .approve(&[hold_status.held[0].id.clone()], &mut releases);
    assert!(
        matches!(&events[..], [HoldEvent::Approved(_, told)] if Some(told) == policy().object()),
        "{events:?}"
    );
    assert_eq!(
        releases
            .iter()
            .filter(|release| *release.cause == policy())
            .count(),
        3
    );

    let events = Scene::after(hold_status).wait(5);
    assert!(
        matches!(&events[..], [HoldEvent::Ended(_, told)] if Some(told) == policy().object()),
        "{events:?}"
    );
}
