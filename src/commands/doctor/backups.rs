//! Checks the way to the backup plans. Only commands ask for them, and they work without.

use pvc_tagger_core::model::{Kind, ResourceId, Service};

use crate::cloud::{Connection, ErrorKind};
use crate::commands::Session;
use crate::commands::backups::Backups;
use crate::output::doctor::{Area, Check};

pub async fn check(session: &Session, connection: &Connection) -> Vec<Check> {
    if connection.account.is_none() || !session.config.looks_at_backups {
        return Vec::new();
    }
    let mut backups = Backups::read(session, connection, &[]).await;
    backups
        .read_snapshots(
            connection,
            &[&ResourceId::new(Kind::EbsVolume, "vol-00000000000000000")],
        )
        .await;
    let rights = Check::new(Area::Cloud, "backup plans and snapshots, for the commands");
    let mut checks = vec![match &backups.error {
        None => rights,
        Some(error) if error.kind == ErrorKind::Denied => rights
            .noting("not all may be read, so backups may show as unknown")
            .with_fix(super::fix_denial(error)),
        Some(error) => rights.unchecked(error),
    }];
    let protection = &session.config.settings.protection;
    let keys = backups
        .plans()
        .map(|plans| plans.keys())
        .unwrap_or_default()
        .into_iter();
    let open: Vec<&str> = keys
        .filter(|key| {
            Service::Ec2.check_key(key).is_ok() && !protection.is_protected(Service::Ec2, key)
        })
        .collect();
    if !open.is_empty() {
        let check = Check::new(Area::Cloud, "the keys that backup plans select by")
            .noting("a claim's owner can change or remove them");
        checks.push(check.with_fix(format!(
            "unless teams choose their own backups, set --protect-tags={}",
            open.join(",")
        )));
    }
    checks
}
