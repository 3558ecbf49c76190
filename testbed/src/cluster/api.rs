//! A Kubernetes client over plain JSON. It shares no code with the client under test.

use http::Method;
use reqwest::{Certificate, Client};
use serde_json::Value;

use crate::http::{Reply, client_trusting, send};
use crate::wait;

/// Methods named for a verb panic when the request is refused.
#[derive(Clone)]
pub struct Api {
    client: Client,
    url: String,
    token: String,
}

impl Api {
    pub(super) fn new(url: String, authority: Certificate, token: String) -> Self {
        Self {
            client: client_trusting(Some(authority)),
            url,
            token,
        }
    }

    pub(super) fn client(&self) -> &Client {
        &self.client
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// Sends a request. A `PATCH` is a merge patch.
    pub fn try_request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> reqwest::Result<Reply> {
        let content_type = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = self
            .client
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(&self.token);
        send(
            request
                .header("content-type", content_type)
                .body(body.map(Value::to_string).unwrap_or_default()),
        )
    }

    #[track_caller]
    fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Value {
        // The server answers 429 while a new watch cache fills, before doing anything.
        let reply = wait::for_ok(path, || {
            match self.try_request(method.clone(), path, body) {
                Ok(reply) if reply.status == 429 => Err(reply.body),
                other => Ok(other),
            }
        });
        match reply {
            Ok(reply) if reply.status < 300 => {
                serde_json::from_str(&reply.body).expect("the server answers in JSON")
            }
            other => panic!("{method} {path} failed: {other:?}"),
        }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.request(Method::GET, path, None)
    }

    /// The object at `path`, unless it is absent.
    #[track_caller]
    pub fn find(&self, path: &str) -> Option<Value> {
        let absent = self
            .try_request(Method::GET, path, None)
            .is_ok_and(|reply| reply.status == 404);
        (!absent).then(|| self.get(path))
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.get(path)["items"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn create(&self, collection: &str, object: Value) -> Value {
        self.request(Method::POST, collection, Some(&object))
    }

    /// Applies a merge patch, in which `null` removes a field.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: Value) -> Value {
        self.request(Method::PATCH, path, Some(&patch))
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.request(Method::DELETE, path, None);
    }

    /// Sets or removes one annotation of the object at `path`.
    #[track_caller]
    pub fn annotate(&self, path: &str, key: &str, value: Option<&str>) {
        self.patch(
            path,
            serde_json::json!({"metadata": {"annotations": {key: value}}}),
        );
    }

    /// Sets or removes one label of the object at `path`.
    #[track_caller]
    pub fn label(&self, path: &str, key: &str, value: Option<&str>) {
        self.patch(
            path,
            serde_json::json!({"metadata": {"labels": {key: value}}}),
        );
    }

    /// Installs a CustomResourceDefinition unless it is there already, and waits until it is served.
    #[track_caller]
    pub fn install_crd(&self, crd: &Value) {
        let created = self.try_request(
            Method::POST,
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            Some(crd),
        );
        assert!(
            matches!(
                created,
                Ok(Reply {
                    status: 201 | 409,
                    ..
                })
            ),
            "the CRD was refused: {created:?}"
        );
        let text = |pointer| {
            crd.pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let path = format!(
            "/apis/{}/{}/{}",
            text("/spec/group"),
            text("/spec/versions/0/name"),
            text("/spec/names/plural")
        );
        wait::until(&path, || {
            self.try_request(Method::GET, &path, None)
                .is_ok_and(|reply| reply.status == 200)
        });
    }
}
