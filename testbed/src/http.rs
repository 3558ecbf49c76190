//! A blocking HTTP client, and a server for fakes. Both keep to loopback.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use reqwest::{Certificate, Client, RequestBuilder};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use crate::runtime::{block_on, runtime};
use crate::wait::PATIENCE;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

/// A client for plain HTTP.
pub fn client() -> &'static Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| client_trusting(None));
    &CLIENT
}

/// A client that ignores the machine's proxy settings and trusts only `authority`.
pub fn client_trusting(authority: Option<Certificate>) -> Client {
    Client::builder()
        .no_proxy()
        .tls_certs_only(authority)
        .timeout(PATIENCE)
        .build()
        .expect("an HTTP client")
}

pub fn send(request: RequestBuilder) -> reqwest::Result<Reply> {
    block_on(async {
        let response = request.send().await?;
        Ok(Reply {
            status: response.status().as_u16(),
            body: response.text().await?,
        })
    })
}

/// As an extension of a response, closes the connection instead of sending it.
#[derive(Clone, Copy)]
pub struct HangUp;

/// Serves plain HTTP on a loopback port until dropped.
pub struct Server {
    address: SocketAddr,
    task: JoinHandle<()>,
}

impl Server {
    pub fn start(router: Router) -> Self {
        let listener =
            block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).expect("a loopback port");
        let address = listener.local_addr().expect("a bound address");
        Self {
            address,
            task: runtime().spawn(accept(listener, router)),
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, router: Router) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            continue;
        };
        let _ = stream.set_nodelay(true);
        let router = TowerToHyperService::new(router.clone());
        let service = service_fn(move |request| {
            let response = router.call(request);
            async {
                let Ok(response) = response.await;
                if response.extensions().get::<HangUp>().is_some() {
                    Err("hung up")
                } else {
                    Ok(response)
                }
            }
        });
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        while connections.try_join_next().is_some() {}
    }
}
