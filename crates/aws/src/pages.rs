//! Paces and counts the requests of the SDK's paginators, which send one each time they are asked for a page.

use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_async::future::pagination_stream::PaginationStream;
use pvc_tagger_cloud::{CloudError, ErrorKind, Operation};

use crate::AwsMeter;

impl AwsMeter {
    /// Hands every page to `take`. `next_token` tells the last page, so that no turn is waited for after it.
    pub(super) async fn read_pages<Page, E>(
        &self,
        action: &'static str,
        mut pages: PaginationStream<Result<Page, SdkError<E>>>,
        next_token: fn(&Page) -> Option<&str>,
        mut take: impl FnMut(Page),
    ) -> Result<(), CloudError>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        loop {
            self.pace(Operation::Read).await;
            // The paginator stops at a token that repeats. What has come so far must not pass for everything.
            let Some(result) = pages.next().await else {
                return Err(endless(action));
            };
            let page = self.aws(action, result)?;
            let is_last = next_token(&page).is_none_or(str::is_empty);
            take(page);
            if is_last {
                return Ok(());
            }
        }
    }
}

/// The token to go on with, for a list whose pages are asked for one by one.
pub(super) fn next_token(
    action: &'static str,
    used: Option<String>,
    given: Option<String>,
) -> Result<Option<String>, CloudError> {
    let next = given.filter(|token| !token.is_empty());
    if next.is_some() && next == used {
        Err(endless(action))
    } else {
        Ok(next)
    }
}

fn endless(action: &'static str) -> CloudError {
    CloudError::new(
        ErrorKind::Unavailable,
        action,
        "RepeatedPage",
        "the pages do not end",
    )
}
