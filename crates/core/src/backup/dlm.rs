//! The policies of Data Lifecycle Manager, which takes snapshots of EBS volumes only.

use super::{BackupResource, BackupType, Selected, WantedTags};
use crate::model::{Placement, Usage};

#[derive(Debug)]
pub struct LifecyclePolicy {
    pub id: String,
    pub target: LifecycleTarget,
}

#[derive(Debug)]
pub enum LifecycleTarget {
    /// Those in one of the `placements` that have any one of the `tags`.
    Volumes {
        tags: Vec<(String, String)>,
        placements: Vec<Placement>,
    },
    /// Whatever is attached to some instances.
    Instances,
    /// The default policy takes every volume in the region that matches no exclusion.
    AllVolumes {
        except_types: Vec<String>,
        except_tags: Vec<(String, String)>,
    },
    MultiZoneVolumes,
}

impl LifecyclePolicy {
    pub(super) fn selects(&self, resource: &BackupResource) -> Selected {
        let has = |(key, value): &&(String, String)| resource.tags.get(key) == Some(value);
        let if_true = |is_selected| {
            if is_selected {
                Selected::Yes(Vec::new())
            } else {
                Selected::No
            }
        };
        match &self.target {
            _ if resource.backup_type != BackupType::Ebs => Selected::No,
            LifecycleTarget::Volumes { tags, placements } => match tags.iter().find(has) {
                Some(_) if resource.placement == Placement::MultiZone => {
                    Selected::Maybe("may leave out Multi-AZ volumes")
                }
                Some((key, value)) if placements.contains(&resource.placement) => {
                    Selected::Yes(vec![format!("{key}={value}")])
                }
                _ => Selected::No,
            },
            LifecycleTarget::Instances if matches!(resource.attachment, Usage::Unused { .. }) => {
                Selected::No
            }
            LifecycleTarget::Instances => Selected::Maybe(
                "backs up instances, and the volume may be attached to one of those",
            ),
            LifecycleTarget::AllVolumes {
                except_types,
                except_tags,
            } => {
                let is_excluded = except_tags.iter().any(|tag| has(&tag))
                    || except_types
                        .iter()
                        .any(|name| Some(name.as_str()) == resource.volume_type);
                match resource.placement {
                    _ if is_excluded => Selected::No,
                    Placement::Zone => Selected::Yes(Vec::new()),
                    _ => Selected::Maybe("may leave out volumes that are not in an ordinary zone"),
                }
            }
            LifecycleTarget::MultiZoneVolumes => {
                if_true(resource.placement == Placement::MultiZone)
            }
        }
    }

    pub(super) fn wanted_tags(&self) -> impl Iterator<Item = WantedTags<'_>> {
        let tags = if let LifecycleTarget::Volumes { tags, .. } = &self.target {
            tags.as_slice()
        } else {
            &[]
        };
        tags.iter().map(|(key, value)| WantedTags {
            tags: [(&**key, &**value)].into(),
            plan: &self.id,
        })
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        let tags = match &self.target {
            LifecycleTarget::Volumes { tags, .. }
            | LifecycleTarget::AllVolumes {
                except_tags: tags, ..
            } => tags.as_slice(),
            LifecycleTarget::Instances | LifecycleTarget::MultiZoneVolumes => &[],
        };
        tags.iter().map(|(key, _)| key.as_str())
    }
}
