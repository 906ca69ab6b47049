use anyhow::Context;
use jiff::{SignedDuration, Timestamp};

use super::{command, reclaim_at};
use crate::support::*;

const MANUAL: &str = include_str!("../../../../../docs/clouds/aws.md");

/// The text of each such element.
fn texts(xml: &str, element: &str) -> Vec<String> {
    let opening = format!("<{element}>");
    xml.split(&opening).skip(1).filter_map(|rest| Some(rest.split_once('<')?.0.into())).collect()
}

/// The id and the secret of a key that allows only the actions that the manual lists.
fn documented_key(moto: &Moto) -> Result<[String; 2]> {
    let policy = MANUAL.rsplit("```json").next().and_then(|rest| rest.split("```").next());
    let policy: Value = serde_json::from_str(policy.context("the manual has no policy")?)?;
    let statements = policy["Statement"].as_array().into_iter().flatten();
    let statements =
        statements.map(|it| json!({"Effect": "Allow", "Action": it["Action"], "Resource": "*"}));
    let policy =
        json!({"Version": "2012-10-17", "Statement": Vec::from_iter(statements)}).to_string();
    let user = ("UserName", "windlass");
    moto.call("iam", "CreateUser", &[user])?;
    moto.call(
        "iam",
        "PutUserPolicy",
        &[user, ("PolicyName", "manual"), ("PolicyDocument", &policy)],
    )?;
    let key = moto.call("iam", "CreateAccessKey", &[user])?;
    Ok(["AccessKeyId", "SecretAccessKey"].map(|element| texts(&key, element).remove(0)))
}

fn create_group(moto: &Moto) -> Result<()> {
    let template = [
        ("LaunchTemplateName", "h100"),
        ("LaunchTemplateData.InstanceType", "p5.48xlarge"),
        ("LaunchTemplateData.ImageId", "ami-12c6146b"),
    ];
    moto.call("ec2", "CreateLaunchTemplate", &template)?;
    let group = [
        ("AutoScalingGroupName", "h100"),
        ("LaunchTemplate.LaunchTemplateName", "h100"),
        ("LaunchTemplate.Version", "$Latest"),
        ("AvailabilityZones.member.1", "us-east-1a"),
        ("MinSize", "0"),
        ("MaxSize", "8"),
    ];
    moto.call("autoscaling", "CreateAutoScalingGroup", &group).map(drop)
}

fn instances(moto: &Moto) -> Result<Vec<String>> {
    Ok(texts(&moto.call("autoscaling", "DescribeAutoScalingGroups", &[])?, "InstanceId"))
}

#[tokio::test]
async fn a_gang_grows_a_group_from_zero_and_an_interrupted_instance_is_removed() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let moto = Moto::start(&plane).await?;
    create_group(&moto)?;
    let queue = texts(&moto.call("sqs", "CreateQueue", &[("QueueName", "notices")])?, "QueueUrl");
    let [id, secret] = documented_key(&moto)?;
    moto.check_signatures(true)?;

    install_crds(&plane).await?;
    let provider = json!({"aws": {"autoScalingGroup": "h100"}});
    let spec = json!({"maxNodes": 4, "capacityType": "Spot", "provider": provider});
    plane.create([cluster_object("windlass.dev/v1alpha1", "NodeGroup", "h100").spec(spec)]).await?;
    plane.create(gang("train", 2, 8)).await?;
    let windlass =
        plane.spawn(command("run", plane.kubeconfig()).arg("--leader-elect=false").envs([
            ("AWS_ENDPOINT_URL", &*moto.url),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", &id),
            ("AWS_SECRET_ACCESS_KEY", &secret),
            ("WINDLASS_AWS_INTERRUPTION_QUEUE", &queue[0]),
        ]))?;

    let story = async {
        windlass.wait_for_log("NodeGroup h100 is to grow by 2 to 2").await?;
        // From here on the test calls moto too.
        moto.check_signatures(false)?;
        let bought = instances(&moto)?;
        assert_eq!(bought.len(), 2);
        let joined = |id: &String| {
            node(id, 8).spec(json!({"providerID": format!("aws:///us-east-1a/{id}")}))
        };
        plane.create(bought.iter().map(joined)).await?;
        plane.wait_bound("train-", 2).await?;

        // Long enough ago that the pods' time is up.
        let sent = Timestamp::from_second(Timestamp::now().as_second() - 115)?;
        let kind = "EC2 Spot Instance Interruption Warning";
        let event = |id: &str| json!({"source": "aws.ec2", "detail-type": kind, "time": sent, "detail": {"instance-id": id}});
        for body in
            ["hello".into(), event("i-elsewhere").to_string(), event(&bought[0]).to_string()]
        {
            moto.call("sqs", "SendMessage", &[("QueueUrl", &queue[0]), ("MessageBody", &body)])?;
        }
        let doomed = joined(&bought[0]);
        let deadline = until("the Node has the notice", async || reclaim_at(&plane, &doomed).await);
        assert_eq!(deadline.await?, sent + SignedDuration::from_mins(2));
        assert_eq!(reclaim_at(&plane, &joined(&bought[1])).await?, None);

        let _kubelets = Kubelets::start(&plane);
        let left = until("the instance is removed", async || {
            Ok(Some(instances(&moto)?).filter(|left| !left.contains(&bought[0])))
        });
        assert!(left.await?.contains(&bought[1]));
        let all = [("QueueUrl", &*queue[0]), ("AttributeName.1", "All")];
        let attributes = moto.call("sqs", "GetQueueAttributes", &all)?;
        let counts = texts(&attributes, "Name").into_iter().zip(texts(&attributes, "Value"));
        let counts = counts.filter(|(name, _)| name.starts_with("ApproximateNumberOfMessages"));
        assert_eq!(Vec::from_iter(counts.map(|(_, count)| count)), ["0", "0", "0"]);
        anyhow::Ok(())
    };
    story.await.with_context(|| windlass.log_tail(40))
}
