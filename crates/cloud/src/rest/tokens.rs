//! Bearer tokens. The clouds' own libraries cache and refresh them; this bounds their waits and recovers from
//! their failures, some of which they would otherwise repeat for ever.

use std::time::Duration;

use async_trait::async_trait;
use http::HeaderMap;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::{CloudError, Credentials, ErrorKind, HELPER_TIMEOUT};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Calls that were waiting for the same token share its failure.
const FAILURE_SHARED_FOR: Duration = Duration::from_millis(500);
/// While the old token still works, a renewal that failed is not tried again sooner.
const RENEWAL_PAUSE: Duration = Duration::from_secs(30);

/// A way to sign in.
pub trait Identity: Send + Sync {
    /// For people: "the managed identity".
    fn describe(&self) -> String;

    /// For people: the program that is run for a token, if there is one.
    fn helper(&self) -> Option<&'static str> {
        None
    }

    /// Starts afresh, reading any files again.
    fn open(&self) -> Result<Box<dyn TokenSession>, String>;
}

#[async_trait]
pub trait TokenSession: Send {
    /// The headers that carry a valid token, which is fetched only when needed.
    async fn headers(&mut self) -> Result<HeaderMap, String>;

    /// How much longer the last token is valid, if that is known. It is used for so long when it cannot be renewed.
    fn time_left(&self) -> Option<Duration> {
        None
    }
}

pub struct Tokens {
    identity: Box<dyn Identity>,
    state: Mutex<TokenState>,
}

#[derive(Default)]
struct TokenState {
    session: Option<Box<dyn TokenSession>>,
    sessions_opened: u64,
    failure: Option<(Instant, String)>,
    /// The last token and when it expires. It outlives a session that fails.
    spare: Option<(Token, Instant)>,
}

impl TokenState {
    fn valid_spare(&self) -> Option<Token> {
        let (token, expiry) = self.spare.as_ref()?;
        (Instant::now() < *expiry).then(|| token.clone())
    }

    /// Why the last attempt failed, if that was less than `age` ago.
    fn failure_within(&self, age: Duration) -> Option<&str> {
        let (at, cause) = self.failure.as_ref()?;
        (at.elapsed() < age).then_some(cause)
    }
}

#[derive(Clone)]
pub(super) struct Token {
    pub headers: HeaderMap,
    session: u64,
}

impl Tokens {
    pub fn new(identity: impl Identity + 'static) -> Self {
        Self {
            identity: Box::new(identity),
            state: Mutex::default(),
        }
    }

    #[cfg(feature = "azure")]
    pub fn describe(&self) -> String {
        self.identity.describe()
    }

    pub(super) async fn get(&self, action: &'static str) -> Result<Token, CloudError> {
        let failed = |cause: &str| {
            let message = format!(
                "cannot get a token for {}: {cause}",
                self.identity.describe()
            );
            CloudError::new(ErrorKind::Credentials, action, "NoCredentials", &message)
        };
        let mut state = self.state.lock().await;
        if state.failure_within(RENEWAL_PAUSE).is_some()
            && let Some(token) = state.valid_spare()
        {
            return Ok(token);
        }
        if let Some(cause) = state.failure_within(FAILURE_SHARED_FOR) {
            return Err(failed(cause));
        }
        let limit = if self.identity.helper().is_some() {
            HELPER_TIMEOUT
        } else {
            TIMEOUT
        };
        let cause = match timeout(limit, self.fetch(&mut state)).await {
            Ok(Ok(token)) => return Ok(token),
            Ok(Err(cause)) => cause,
            Err(_) => format!("no answer came in {} seconds", limit.as_secs()),
        };
        let error = failed(&cause);
        state.failure = Some((Instant::now(), cause));
        let Some(token) = state.valid_spare() else {
            return Err(error);
        };
        tracing::warn!(error = %error.message, "Cannot renew the cloud token; using the old one while it lasts");
        Ok(token)
    }

    /// A session that fails or times out is not put back.
    async fn fetch(&self, state: &mut TokenState) -> Result<Token, String> {
        let mut session = match state.session.take() {
            Some(session) => session,
            None => {
                state.sessions_opened += 1;
                self.identity.open()?
            }
        };
        let token = Token {
            headers: session.headers().await?,
            session: state.sessions_opened,
        };
        let expiry = session
            .time_left()
            .and_then(|left| Instant::now().checked_add(left));
        state.spare = expiry.map(|expiry| (token.clone(), expiry));
        state.session = Some(session);
        state.failure = None;
        Ok(token)
    }

    /// Forgets a token that was refused, unless another call has already replaced it.
    pub(super) async fn discard(&self, token: &Token) {
        let mut state = self.state.lock().await;
        if state.sessions_opened == token.session {
            state.session = None;
        }
        state
            .spare
            .take_if(|(spare, _)| spare.session == token.session);
    }
}

#[async_trait]
impl Credentials for Tokens {
    async fn check(&self) -> Result<(), CloudError> {
        self.get("Signing in").await.map(drop)
    }

    async fn helper(&self) -> Option<&'static str> {
        self.identity.helper()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    /// Its first session never answers.
    struct SlowStarter(Arc<AtomicUsize>);

    struct Answers(bool);

    impl Identity for SlowStarter {
        fn describe(&self) -> String {
            "the test".to_owned()
        }

        fn open(&self) -> Result<Box<dyn TokenSession>, String> {
            Ok(Box::new(Answers(
                self.0.fetch_add(1, Ordering::Relaxed) > 0,
            )))
        }
    }

    #[async_trait]
    impl TokenSession for Answers {
        async fn headers(&mut self) -> Result<HeaderMap, String> {
            if self.0 {
                Ok(HeaderMap::new())
            } else {
                std::future::pending().await
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_source_fails_all_who_wait_and_is_replaced() {
        let opened = Arc::new(AtomicUsize::new(0));
        let tokens = Tokens::new(SlowStarter(opened.clone()));
        let results = futures::future::join_all((0..5).map(|_| tokens.check())).await;
        assert!(results.iter().all(|result| {
            result
                .as_ref()
                .is_err_and(|error| error.kind == ErrorKind::Credentials)
        }));
        assert_eq!(opened.load(Ordering::Relaxed), 1);

        tokio::time::sleep(FAILURE_SHARED_FOR).await;
        tokens.check().await.unwrap();
    }

    const LIFETIME: Duration = Duration::from_secs(200);

    /// Gives one token and then falls silent. It counts how often it is asked.
    #[derive(Clone, Default)]
    struct OneToken(Arc<AtomicUsize>);

    impl Identity for OneToken {
        fn describe(&self) -> String {
            "the test".to_owned()
        }

        fn open(&self) -> Result<Box<dyn TokenSession>, String> {
            Ok(Box::new(self.clone()))
        }
    }

    #[async_trait]
    impl TokenSession for OneToken {
        async fn headers(&mut self) -> Result<HeaderMap, String> {
            Answers(self.0.fetch_add(1, Ordering::Relaxed) == 0)
                .headers()
                .await
        }

        fn time_left(&self) -> Option<Duration> {
            Some(LIFETIME)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_that_cannot_be_renewed_serves_until_it_expires() {
        let source = OneToken::default();
        let tokens = Tokens::new(source.clone());
        for _ in 0..5 {
            tokens.check().await.unwrap();
        }
        assert_eq!(
            source.0.load(Ordering::Relaxed),
            2,
            "one sign-in and one renewal"
        );

        tokio::time::sleep(RENEWAL_PAUSE).await;
        tokens.check().await.unwrap();
        assert_eq!(source.0.load(Ordering::Relaxed), 3);

        tokio::time::sleep(LIFETIME).await;
        assert_eq!(
            tokens.check().await.unwrap_err().kind,
            ErrorKind::Credentials
        );
    }
}
