//! `inventory --listen`: makes the report again and again, and serves the latest as metrics.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::http::header;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};

use super::Options;
use super::gather::{self};
use crate::cloud::prices::PriceList;
use crate::commands::{Error, ExitStatus, Session};
use crate::output::inventory::metrics;
use crate::{output, telemetry};

pub async fn run(
    session: &Session,
    options: &Options,
    prices: Option<PriceList>,
    address: SocketAddr,
    every: Duration,
) -> Result<ExitStatus, Error> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::Signals)?;
    let listener = TcpListener::bind(address)
        .await
        .map_err(|error| Error::Listen(address, error))?;
    let (latest, served) = watch::channel(metrics::before_first_run()?);
    let text = async move || {
        (
            [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)],
            served.borrow().clone(),
        )
    };
    let router = Router::new()
        .route("/metrics", get(text))
        .route("/healthz", get(async || "OK"));
    output::note(&format!("serving /metrics at {address}"));
    tokio::select! {
        () = telemetry::http::serve(listener, router) => {}
        error = renew(session, options, prices, every, latest) => return Err(error),
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    Ok(ExitStatus::Clean)
}

/// An outage must not look like a saving, so the last figures stay while a run lacks a whole part that they have.
async fn renew(
    session: &Session,
    options: &Options,
    prices: Option<PriceList>,
    every: Duration,
    latest: watch::Sender<String>,
) -> Error {
    let mut ticks = interval(every);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut has_prices, mut has_orphans) = (false, false);
    loop {
        ticks.tick().await;
        let why = match gather::report(session, options, prices.clone()).await {
            Err(error) => error.to_string(),
            Ok((report, missing)) if missing.all_volumes || (missing.orphans && has_orphans) => {
                report.context.caveats.join(" ")
            }
            Ok((_, missing)) if missing.list_prices && has_prices => {
                "the list prices are out of reach".to_owned()
            }
            Ok((report, missing)) => {
                (has_prices, has_orphans) = (!missing.list_prices, !missing.orphans);
                match metrics::text(&report.into_inventory(options)) {
                    Ok(text) => _ = latest.send_replace(text),
                    Err(error) => return error.into(),
                }
                continue;
            }
        };
        output::warning(&format!("the figures are not renewed: {why}"));
    }
}
