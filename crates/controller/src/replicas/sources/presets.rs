//! What vLLM, SGLang and Triton call their metrics.

use std::time::Duration;

use windlass_api::crd::scaler::ModelServer;
use windlass_api::crd::scaler::promql::Series;
use windlass_core::replicas::Serving;

use super::exposition::Wanted;
use super::scrape::Window;

// The order of a preset's sums. Only Triton has the last two, in microseconds.
const RUNNING: usize = 0;
const QUEUED: usize = 1;
const FINISHED: usize = 2;
const QUEUE_TIME: usize = 3;
const COMPUTE_TIME: usize = 4;

const QUANTILE: f64 = 0.95;

/// Its default port, and what to read there.
pub(super) fn of(server: ModelServer) -> (u16, Wanted) {
    let (port, sums, buckets): (_, &[&[&str]], _) = match server {
        ModelServer::Vllm => (
            8000,
            &[
                &["vllm:num_requests_running"],
                &["vllm:num_requests_waiting"],
                &["vllm:request_success_total"],
            ],
            Some("vllm:time_to_first_token_seconds_bucket"),
        ),
        ModelServer::Sglang => (
            30000,
            &[
                // With priority scheduling, the series without a priority is the total.
                &[r#"sglang:num_running_reqs{priority=""}"#],
                &[r#"sglang:num_queue_reqs{priority=""}"#],
                &["sglang:e2e_request_latency_seconds_count"],
            ],
            Some("sglang:time_to_first_token_seconds_bucket"),
        ),
        ModelServer::Triton => (
            8002,
            &[
                &[r#"nv_trt_llm_request_metrics{request_type="scheduled"}"#],
                &[
                    "nv_inference_pending_request_count",
                    r#"nv_trt_llm_request_metrics{request_type="waiting"}"#,
                ],
                &["nv_inference_request_success"],
                &["nv_inference_queue_duration_us"],
                &["nv_inference_compute_infer_duration_us"],
            ],
            None,
        ),
    };
    let series = |text: &str| Series::new(text, &Default::default()).expect("it is valid");
    let sums = sums.iter().map(|texts| texts.iter().copied().map(series).collect()).collect();
    (port, Wanted { sums, buckets: buckets.map(series) })
}

pub(super) fn serving(server: ModelServer, window: Window<'_>) -> Option<Serving> {
    let sums = &window.last.page.sums;
    let (running, seconds) = match server {
        ModelServer::Vllm | ModelServer::Sglang => (sums[RUNNING], quantile(window)),
        ModelServer::Triton => (
            // Other back ends than TensorRT-LLM have no such gauge. By Little's law, the seconds
            // computed per second are the requests that run.
            sums[RUNNING].or_else(|| Some(window.rate(COMPUTE_TIME)? / 1e6)),
            window
                .growth(QUEUE_TIME)
                .zip(window.growth(FINISHED))
                .map(|(time, count)| time / count / 1e6),
        ),
    };
    let count = |value: Option<f64>| value.filter(|it| *it >= 0.0);
    Some(Serving {
        at: window.last.at,
        running: count(running)?,
        queued: count(sums[QUEUED])?,
        throughput: window.rate(FINISHED),
        latency: seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()),
    })
}

/// Of the requests within the window, interpolated as `histogram_quantile` does.
fn quantile(window: Window<'_>) -> Option<f64> {
    let (before, after) = (&window.first.page.buckets, &window.last.page.buckets);
    let counts = after.iter().zip(before).map(|(new, old)| (new.0, new.1 - old.1));
    let counts: Vec<_> = counts.collect();
    let rank = QUANTILE * counts.last()?.1;
    if before.len() != after.len() || rank <= 0.0 || counts.iter().any(|it| it.1 < 0.0) {
        return None;
    }
    let index = counts.iter().position(|it| it.1 >= rank)?;
    let ((low, below), (high, within)) =
        (index.checked_sub(1).map_or((0.0, 0.0), |it| counts[it]), counts[index]);
    Some(if high.is_finite() {
        low + (high - low) * (rank - below) / (within - below)
    } else {
        low
    })
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::super::scrape::Snapshot;
    use super::*;

    /// Two scrapes, ten seconds apart. `page` is given 1 and then 2.
    fn scraped(
        server: ModelServer,
        page: impl Fn(f64) -> String,
    ) -> (f64, f64, Option<f64>, Option<Duration>) {
        let start = Instant::now();
        let [first, last] = &[1, 2].map(|n| Snapshot {
            at: Default::default(),
            taken: start + Duration::from_secs(10) * n,
            page: of(server).1.read(&page(n.into())),
        });
        let it = serving(server, Window { first, last }).unwrap();
        (it.running, it.queued, it.throughput, it.latency)
    }

    fn first_tokens(prefix: &str, n: f64) -> String {
        let bucket = |(le, count): (&str, f64)| {
            format!(
                "{prefix}:time_to_first_token_seconds_bucket{{le=\"{le}\",model_name=\"m\"}} {}\n",
                count * n
            )
        };
        [("0.5", 90.0), ("1.0", 100.0), ("+Inf", 100.0)].map(bucket).concat()
    }

    #[test]
    fn vllm_and_sglang_give_their_requests_and_a_percentile() {
        let expected = (7.0, 2.0, Some(10.0), Some(Duration::from_millis(750)));
        let vllm = scraped(ModelServer::Vllm, |n| {
            format!(
                "vllm:num_requests_running{{engine=\"0\"}} 3.0\nvllm:num_requests_running{{engine=\"1\"}} 4.0\n\
                 vllm:num_requests_waiting{{engine=\"0\"}} 2.0\nvllm:num_requests_waiting_by_reason 2.0\n\
                 vllm:request_success_total{{finished_reason=\"stop\"}} {n}e2\n{}",
                first_tokens("vllm", n)
            )
        });
        assert_eq!(vllm, expected);
        let sglang = scraped(ModelServer::Sglang, |n| {
            format!(
                "sglang:num_running_reqs{{priority=\"\"}} 7.0\nsglang:num_running_reqs{{priority=\"1\"}} 7.0\n\
                 sglang:num_queue_reqs{{tp_rank=\"0\"}} 2.0\nsglang:e2e_request_latency_seconds_count {n}e2\n{}",
                first_tokens("sglang", n)
            )
        });
        assert_eq!(sglang, expected);
    }

    #[test]
    fn triton_without_a_gauge_of_running_requests_gives_its_busy_time() {
        let triton = scraped(ModelServer::Triton, |n| {
            format!(
                "nv_inference_pending_request_count{{model=\"m\"}} 5\nnv_inference_request_success {n}e2\n\
                 nv_inference_queue_duration_us {n}e7\nnv_inference_compute_infer_duration_us {n}e7\n"
            )
        });
        assert_eq!(triton, (1.0, 5.0, Some(10.0), Some(Duration::from_millis(100))));
    }
}
