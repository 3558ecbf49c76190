//! Requests to the API server in RBAC's terms, and patterns that select them for faults and assertions.

use http::{Method, Uri};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Request {
    pub verb: &'static str,
    /// A resource, or `resource/subresource`. Empty for paths such as `/version`.
    pub resource: String,
    /// The status that the proxy answered with in the server's place.
    pub refused_with: Option<u16>,
}

impl Request {
    pub fn new(method: &Method, uri: &Uri) -> Self {
        let segments: Vec<&str> = uri
            .path()
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        let within_group = match segments.as_slice() {
            ["api", _version, rest @ ..] => rest,
            ["apis", _group, _version, rest @ ..] => rest,
            _ => &[],
        };
        let within_namespace = match within_group {
            ["namespaces", _name, rest @ ..] if !rest.is_empty() => rest,
            cluster_wide => cluster_wide,
        };
        let resource = match within_namespace {
            [] => String::new(),
            [resource, _name, subresource, ..] => format!("{resource}/{subresource}"),
            [resource, ..] => (*resource).to_owned(),
        };
        let is_watch = uri
            .query()
            .unwrap_or_default()
            .split('&')
            .any(|field| field == "watch=true");
        let verb = match *method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            _ if is_watch => "watch",
            _ if within_namespace.len() == 1 => "list",
            _ => "get",
        };
        Self {
            verb,
            resource,
            refused_with: None,
        }
    }
}

/// A pattern of requests, such as `Requests::to("tagpolicies/status").verb("patch")`.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Requests {
    resource: Option<&'static str>,
    verb: Option<&'static str>,
    refused_with: Option<u16>,
}

impl Requests {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn to(resource: &'static str) -> Self {
        Self {
            resource: Some(resource),
            ..Self::all()
        }
    }

    pub fn verb(self, verb: &'static str) -> Self {
        Self {
            verb: Some(verb),
            ..self
        }
    }

    /// Those that the proxy itself answered with this status.
    pub fn refused_with(self, status: u16) -> Self {
        Self {
            refused_with: Some(status),
            ..self
        }
    }

    pub(super) fn matches(&self, request: &Request) -> bool {
        self.resource
            .is_none_or(|resource| resource == request.resource)
            && self.verb.is_none_or(|verb| verb == request.verb)
            && self
                .refused_with
                .is_none_or(|status| request.refused_with == Some(status))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_named_as_rbac_names_them() {
        for (method, uri, verb, resource) in [
            (Method::GET, "/version", "get", ""),
            (
                Method::GET,
                "/api/v1/namespaces?limit=500",
                "list",
                "namespaces",
            ),
            (Method::GET, "/api/v1/namespaces/a", "get", "namespaces"),
            (
                Method::GET,
                "/api/v1/namespaces/a/persistentvolumeclaims?&watch=true",
                "watch",
                "persistentvolumeclaims",
            ),
            (
                Method::PUT,
                "/apis/coordination.k8s.io/v1/namespaces/a/leases/b",
                "update",
                "leases",
            ),
            (
                Method::PATCH,
                "/apis/pvc-tagger.io/v1alpha1/tagpolicies/a/status?",
                "patch",
                "tagpolicies/status",
            ),
        ] {
            let request = Request::new(&method, &Uri::from_static(uri));
            assert_eq!(
                (request.verb, request.resource.as_str()),
                (verb, resource),
                "{uri}"
            );
        }
    }
}
