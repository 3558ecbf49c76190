//! Loopback listeners that pass bytes on to one fixed server: a TLS front, an HTTP proxy and a SOCKS5 proxy.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::runtime::{block_on, runtime};
use crate::tls::LoopbackTls;

pub struct Tunnel {
    address: SocketAddr,
    connections: Arc<AtomicUsize>,
    task: JoinHandle<()>,
}

impl Tunnel {
    pub(crate) fn tls(certificates: &LoopbackTls, server: &str) -> Result<Self> {
        let chain = vec![CertificateDer::from_pem_slice(
            certificates.certificate.as_bytes(),
        )?];
        let config = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            chain,
            PrivateKeyDer::from_pem_slice(certificates.key.as_bytes())?,
        )?;
        let acceptor = TlsAcceptor::from(Arc::new(config));
        Ok(Self::start(server, move |stream| acceptor.accept(stream)))
    }

    pub(super) fn proxy(server: &str) -> Self {
        let expected = format!("CONNECT {} ", server.replace("127.0.0.1", "localhost"));
        Self::start(server, move |stream| {
            accept_connect(stream, expected.clone())
        })
    }

    /// Takes only connections for the port of `server` on `localhost`, by name.
    pub fn socks5(server: &str) -> Self {
        let port = server
            .parse::<SocketAddr>()
            .expect("the address of a server")
            .port();
        Self::start(server, move |stream| accept_socks5(stream, port))
    }

    fn start<S, F>(server: &str, greet: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        S: AsyncRead + AsyncWrite + Unpin + Send,
        F: Future<Output = io::Result<S>> + Send + 'static,
    {
        let server: SocketAddr = server.parse().expect("the address of a fake");
        let listener =
            block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).expect("a loopback port");
        let address = listener.local_addr().expect("a bound address");
        let connections = Arc::new(AtomicUsize::new(0));
        let counter = connections.clone();
        let task = runtime().spawn(async move {
            let mut open = JoinSet::new();
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    continue;
                };
                counter.fetch_add(1, Ordering::Relaxed);
                let _ = stream.set_nodelay(true);
                let greeting = greet(stream);
                open.spawn(async move {
                    let mut client = greeting.await?;
                    let mut upstream = TcpStream::connect(server).await?;
                    upstream.set_nodelay(true)?;
                    copy_bidirectional(&mut client, &mut upstream).await
                });
                while open.try_join_next().is_some() {}
            }
        });
        Self {
            address,
            connections,
            task,
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept_connect(mut stream: TcpStream, expected: String) -> io::Result<TcpStream> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await?);
    }
    if !head.starts_with(expected.as_bytes()) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    Ok(stream)
}

/// The handshake of RFC 1928, without authentication.
async fn accept_socks5(mut stream: TcpStream, port: u16) -> io::Result<TcpStream> {
    const CONNECT_TO_LOCALHOST: &[u8] = b"\x05\x01\x00\x03\x09localhost";
    const NO_AUTHENTICATION: [u8; 2] = [5, 0];
    const CONNECTED: [u8; 10] = [5, 0, 0, 1, 0, 0, 0, 0, 0, 0];

    let [_version, methods] = stream.read_u16().await?.to_be_bytes();
    stream.read_exact(&mut vec![0; methods.into()]).await?;
    stream.write_all(&NO_AUTHENTICATION).await?;
    for expected in [CONNECT_TO_LOCALHOST, &port.to_be_bytes()].concat() {
        if stream.read_u8().await? != expected {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
    }
    stream.write_all(&CONNECTED).await?;
    Ok(stream)
}
