//! What `DescribeVolumes` says of a volume besides its tags and state.

pub const INSTANCE: &str = "i-0123456789abcdef0";

#[derive(Clone, Copy, Debug)]
pub struct Disk {
    pub volume_type: &'static str,
    pub gib: u32,
    pub iops: Option<u32>,
    /// In MiB/s.
    pub throughput: Option<u32>,
    /// In RFC 3339.
    pub created: &'static str,
    pub delete_on_termination: bool,
}

impl Default for Disk {
    fn default() -> Self {
        Self {
            volume_type: "gp3",
            gib: 10,
            iops: Some(3000),
            throughput: Some(125),
            created: "2020-01-01T00:00:00.000Z",
            delete_on_termination: false,
        }
    }
}

impl Disk {
    pub(super) fn elements(self, is_attached: bool) -> String {
        let Self {
            volume_type,
            gib,
            created,
            delete_on_termination,
            ..
        } = self;
        let mut xml = format!(
            "<size>{gib}</size><volumeType>{volume_type}</volumeType><createTime>{created}</createTime>"
        );
        xml.extend(self.iops.map(|iops| format!("<iops>{iops}</iops>")));
        xml.extend(
            self.throughput
                .map(|throughput| format!("<throughput>{throughput}</throughput>")),
        );
        if is_attached {
            xml += &format!(
                "<attachmentSet><item><instanceId>{INSTANCE}</instanceId><status>attached</status>\
                 <deleteOnTermination>{delete_on_termination}</deleteOnTermination></item></attachmentSet>"
            );
        }
        xml
    }
}
