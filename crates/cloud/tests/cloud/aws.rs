//! What moto cannot play: failed launches, throttling and lost replies. `tests/e2e` has the rest.

use serde_json::json;
use windlass_cloud::contract::{Rig, order};
use windlass_cloud::{AutoScalingGroup, Interruption, Message, Target, metadata::Notice};

use crate::mock::{Answer, Books, Flavour, Mock, Request, State, lines, listen};

const SESSION: &str = "IQoJb3JpZ2luX2Vj/secret+session";
const LAUNCH_TEMPLATE: &str = "<LaunchTemplate><LaunchTemplateId>lt-1</LaunchTemplateId><Version>$Latest</Version></LaunchTemplate>";

static FLAVOUR: Flavour = Flavour {
    answer,
    is_write: |it| it.parameters.get("Action").is_some_and(|it| it.starts_with(['S', 'T'])),
    throttled: (
        400,
        "<ErrorResponse><Error><Type>Sender</Type><Code>Throttling</Code>\
         <Message>Rate exceeded</Message></Error></ErrorResponse>",
    ),
};

async fn mock() -> Mock {
    let (listener, url) = listen().await;
    let failures = [
        ("", "We currently do not have sufficient p5.48xlarge capacity in the Availability Zone"),
        ("", "You have requested more vCPU capacity than your current vCPU limit of 192 allows"),
        ("", "The image id 'ami-1' does not exist"),
    ];
    let target = Target::Aws(AutoScalingGroup { region: None, name: "h100 & co".into() });
    let mut mock = Mock::new(url.clone(), target, failures);
    mock.set("AWS_REGION", "us-east-2");
    mock.set("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/windlass");
    mock.set("AWS_WEB_IDENTITY_TOKEN_FILE", mock.write("token", "projected"));
    mock.set("AWS_ENDPOINT_URL", url);
    mock.books().extra = LAUNCH_TEMPLATE.into();
    mock.serve(listener, &FLAVOUR);
    mock
}

fn tag(key: &str, value: &str) -> String {
    format!("<member><Key>{key}</Key><Value>{value}</Value></member>")
}

fn group(books: &Books) -> String {
    let instances = books.machines().filter(|(_, state)| *state != State::Ordered);
    let instances = String::from_iter(instances.map(|(number, state)| {
        let state = if state == State::Running { "InService" } else { "Terminating:Wait" };
        format!(
            "<member><InstanceId>i-{number}</InstanceId><LifecycleState>{state}</LifecycleState>\
             <AvailabilityZone>us-east-2a</AvailabilityZone></member>"
        )
    }));
    let prefix = "k8s.io/cluster-autoscaler/node-template";
    let tags = tag("eks:nodegroup-name", "h100")
        + &tag(&format!("{prefix}/label/example.com/rack"), "r1")
        + &tag(&format!("{prefix}/taint/nvidia.com/gpu"), ":NoSchedule")
        + &tag(&format!("{prefix}/resources/vpc.amazonaws.com/efa"), "32");
    format!(
        "<member><MinSize>0</MinSize><MaxSize>8</MaxSize><DesiredCapacity>{}</DesiredCapacity>
         <AvailabilityZones><member>us-east-2a</member></AvailabilityZones>
         <Instances>{instances}</Instances><Tags>{tags}</Tags>{}</member>",
        books.size(),
        books.extra.as_str().unwrap()
    )
}

fn activity(status: &str, description: &str, message: &str) -> String {
    format!(
        "<member><StatusCode>{status}</StatusCode><StartTime>2027-01-02T12:00:00.123Z</StartTime>\
         <Description>{description}</Description><StatusMessage>{message}</StatusMessage></member>"
    )
}

fn instance_type(name: &str) -> String {
    let (cores, mib, gpus) =
        if name == "p5.48xlarge" { (192, 2_097_152, 8) } else { (16, 262_144, 1) };
    format!(
        "<item><vCpuInfo><defaultVCpus>{cores}</defaultVCpus></vCpuInfo>
         <memoryInfo><sizeInMiB>{mib}</sizeInMiB></memoryInfo>
         <processorInfo><supportedArchitectures><item>x86_64</item></supportedArchitectures></processorInfo>
         <gpuInfo><gpus><item><manufacturer>NVIDIA</manufacturer><count>{gpus}</count></item></gpus></gpuInfo></item>"
    )
}

fn answer(books: &mut Books, request: &Request) -> Answer {
    let parameters = &request.parameters;
    if request.path == "/pod-identity" {
        assert_eq!(request.header("authorization"), "projected");
        let credentials = json!({"AccessKeyId": "ASIAPOD", "SecretAccessKey": "key", "Token": SESSION,
            "Expiration": "2100-01-01T00:00:00Z"});
        return (200, credentials.to_string());
    }
    let action = &*parameters["Action"];
    if action != "AssumeRoleWithWebIdentity" {
        assert_eq!(request.header("x-amz-security-token"), SESSION);
        assert!(request.header("authorization").contains("/us-east-2/"));
    }
    let respond = |body: String| (200, format!("<{action}Response>{body}</{action}Response>"));
    let result = |body: String| respond(format!("<{action}Result>{body}</{action}Result>"));
    match action {
        "AssumeRoleWithWebIdentity" => result(format!(
            "<Credentials><AccessKeyId>ASIAROLE</AccessKeyId><SecretAccessKey>key</SecretAccessKey>\
             <SessionToken>{SESSION}</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials>"
        )),
        // A page may be empty although there is more.
        "DescribeAutoScalingGroups" if !parameters.contains_key("NextToken") => {
            result("<AutoScalingGroups/><NextToken>2</NextToken>".into())
        }
        "DescribeAutoScalingGroups" => {
            let is_known = parameters["AutoScalingGroupNames.member.1"] == "h100 & co";
            let group = if is_known { group(books) } else { String::new() };
            result(format!("<AutoScalingGroups>{group}</AutoScalingGroups>"))
        }
        "DescribeScalingActivities" => {
            let mut all = activity("Failed", "Terminating EC2 instance: i-9", "It is protected");
            all.extend(books.notes.iter().filter_map(|it| it.as_str()));
            all.extend(books.failure.map(|(_, words)| {
                let message = format!("{words}. Launching EC2 instance failed.");
                activity("Failed", "Launching a new EC2 instance.", &message)
            }));
            result(format!("<Activities>{all}</Activities>"))
        }
        "SetDesiredCapacity" => {
            books.resize(parameters["DesiredCapacity"].parse().unwrap());
            respond("<ResponseMetadata><RequestId>1</RequestId></ResponseMetadata>".into())
        }
        "TerminateInstanceInAutoScalingGroup" => {
            assert_eq!(parameters["ShouldDecrementDesiredCapacity"], "true");
            books.delete(&parameters["InstanceId"]);
            result("<Activity><StatusCode>InProgress</StatusCode></Activity>".into())
        }
        "DescribeLaunchTemplateVersions" => respond(
            "<launchTemplateVersionSet><item><launchTemplateData><instanceType>p5.48xlarge\
             </instanceType></launchTemplateData></item></launchTemplateVersionSet>"
                .into(),
        ),
        "DescribeInstanceTypes" => {
            let names = parameters.iter().filter(|(key, _)| key.starts_with("InstanceType."));
            let types = String::from_iter(names.map(|(_, name)| instance_type(name)));
            respond(format!("<instanceTypeSet>{types}</instanceTypeSet>"))
        }
        _ => panic!("{action}"),
    }
}

fn mixed(overrides: &str) -> String {
    format!(
        "<MixedInstancesPolicy><LaunchTemplate><Overrides>{overrides}</Overrides></LaunchTemplate>\
         <InstancesDistribution><OnDemandPercentageAboveBaseCapacity>0\
         </OnDemandPercentageAboveBaseCapacity></InstancesDistribution></MixedInstancesPolicy>"
    )
}

windlass_cloud::contract!(mock().await);

#[tokio::test]
async fn a_launch_under_way_is_not_cancelled() {
    let mock = mock().await;
    let provider = mock.provider().await;
    provider.grow(&order(0, 4)).await.unwrap();
    mock.deliver(1).await;
    mock.books().notes = vec![
        activity("PreInService", "Launching a new EC2 instance: i-0", "").into(),
        activity("WaitingForInstanceId", "Launching a new EC2 instance", "").into(),
    ];
    provider.cancel(0).await.unwrap();
    let stock = provider.observe().await.unwrap();
    assert_eq!((stock.size, stock.fault), (2, None));
    assert_eq!(stock.instances[0].provider_id.as_deref(), Some("aws:///us-east-2a/i-0"));
}

#[tokio::test]
async fn the_template_comes_from_the_instance_type_and_the_tags() {
    assert_eq!(
        lines(&mock().await.template().await),
        [
            "eks.amazonaws.com/capacityType=ON_DEMAND",
            "eks.amazonaws.com/nodegroup=h100",
            "example.com/rack=r1",
            "kubernetes.io/arch=amd64",
            "kubernetes.io/os=linux",
            "node.kubernetes.io/instance-type=p5.48xlarge",
            "topology.kubernetes.io/region=us-east-2",
            "topology.kubernetes.io/zone=us-east-2a",
            "nvidia.com/gpu=:NoSchedule",
            "cpu 191450",
            "memory 1985272Mi",
            "nvidia.com/gpu 8",
            "pods 110",
            "vpc.amazonaws.com/efa 32",
        ]
    );
}

#[tokio::test]
async fn of_several_instance_types_only_the_least_is_promised() {
    let mock = mock().await;
    let types = ["p5.48xlarge", "p5.4xlarge"];
    let overrides = types.map(|it| format!("<member><InstanceType>{it}</InstanceType></member>"));
    mock.books().extra = mixed(&overrides.concat()).into();
    let template = mock.template().await;
    assert_eq!((template.allocatable.gpus(), template.allocatable.get("cpu")), (1, 15_890));
    assert_eq!(template.labels.get("node.kubernetes.io/instance-type"), None);
    assert!(lines(&template).contains(&"eks.amazonaws.com/capacityType=SPOT".into()));
}

#[tokio::test]
async fn a_group_that_does_not_count_instances_or_cannot_launch_is_refused() {
    let mock = mock().await;
    mock.books().extra = mixed("<member><WeightedCapacity>8</WeightedCapacity></member>").into();
    mock.expect_misconfigured("weighted").await;
    mock.books().extra = "<DesiredCapacityType>vcpu</DesiredCapacityType>".into();
    mock.expect_misconfigured("weighted").await;
    let suspended = "<member><ProcessName>Launch</ProcessName></member>";
    mock.books().extra = format!("<SuspendedProcesses>{suspended}</SuspendedProcesses>").into();
    let error = mock.provider().await.grow(&order(0, 1)).await.unwrap_err();
    assert!(error.to_string().contains("suspended"), "{error}");
}

#[tokio::test]
async fn an_unknown_group_is_named() {
    let mut mock = mock().await;
    mock.target = Target::Aws(AutoScalingGroup { region: None, name: "h200".into() });
    mock.expect_misconfigured("no Auto Scaling group h200 in us-east-2").await;
}

#[tokio::test]
async fn a_region_cannot_name_a_host() {
    let mut mock = mock().await;
    let region = Some("example.invalid/".into());
    mock.target = Target::Aws(AutoScalingGroup { region, name: "h100".into() });
    mock.expect_misconfigured("not the name of a region").await;
}

#[tokio::test]
async fn a_refusal_that_quotes_the_request_gives_no_token_away() {
    let mock = mock().await;
    let body = format!(
        "<Response><Errors><Error><Code>SignatureDoesNotMatch</Code><Message>It should have been\n\
         x-amz-security-token:{SESSION}</Message></Error></Errors></Response>"
    );
    mock.books().canned = Some(("Action=Describe", 403, body));
    let words = "SignatureDoesNotMatch: It should have been x-amz-security-token:[hidden]";
    mock.expect_misconfigured(words).await;
}

#[tokio::test]
async fn a_role_that_cannot_be_assumed_is_reported_in_the_words_of_sts() {
    let mock = mock().await;
    let body = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>Not authorized to perform \
                sts:AssumeRoleWithWebIdentity</Message></Error></ErrorResponse>";
    mock.books().canned = Some(("AssumeRole", 403, body.into()));
    mock.expect_misconfigured("Not authorized to perform").await;
}

#[tokio::test]
async fn pod_identity_gives_credentials_too() {
    let mut mock = mock().await;
    let token = mock.environment.remove("AWS_WEB_IDENTITY_TOKEN_FILE").unwrap();
    let error = mock.target.clone().connect(&mock.access()).err().unwrap();
    assert!(error.to_string().contains("no AWS credentials"), "{error}");
    mock.set("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", token);
    mock.set("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/pod-identity", mock.url));
    mock.provider().await.observe().await.unwrap();
    assert_eq!(mock.count("/pod-identity"), 1);
}

#[test]
fn only_notices_about_spot_instances_are_interruptions() {
    let read = |body: &str| {
        let message = json!({"ReceiptHandle": "1", "Body": body});
        serde_json::from_value::<Message>(message).unwrap().interruption()
    };
    let event = |kind: &str| {
        let time = "2027-01-02T12:00:00Z";
        let detail = json!({"instance-id": "i-7"});
        read(
            &json!({"source": "aws.ec2", "detail-type": kind, "time": time, "detail": detail})
                .to_string(),
        )
    };
    let about = |notice| Some(Interruption { instance: "i-7".into(), notice });
    let reclaim = Notice::Reclaim("2027-01-02T12:02:00Z".parse().unwrap());
    assert_eq!(event("EC2 Spot Instance Interruption Warning"), about(reclaim));
    assert_eq!(event("EC2 Instance Rebalance Recommendation"), about(Notice::Risk));
    assert_eq!(event("EC2 Instance State-change Notification"), None);
    assert_eq!(read("<not json>"), None);
}
