package defaults

import (
	"math"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"sanmon.dev/sanmon/internal/doc"
)

func addWorkloadDefaults(t defaulterTable) {
	const one, history = int64(1), int64(10)
	on[corev1.ReplicationController](t, nil, func(controller doc.Object) {
		spec := doc.Branch(controller, "spec")
		fill(spec, "replicas", one)
		takeTemplateLabels(controller, doc.Branch(controller, "metadata"), "labels")
		takeTemplateLabels(controller, spec, "selector")
	})
	on[appsv1.ReplicaSetSpec](t, doc.Object{"replicas": one})
	on[appsv1.DeploymentSpec](t, doc.Object{"replicas": one, "revisionHistoryLimit": history, "progressDeadlineSeconds": int64(600)})
	on[appsv1.DeploymentStrategy](t, nil, rollingUpdate("25%", "25%"))
	on[appsv1.DaemonSetSpec](t, doc.Object{"revisionHistoryLimit": history})
	on[appsv1.DaemonSetUpdateStrategy](t, nil, rollingUpdate(one, int64(0)))
	on[appsv1.StatefulSetSpec](t, doc.Object{"replicas": one, "revisionHistoryLimit": history, "podManagementPolicy": "OrderedReady"}, defaultStatefulSet)
	on[batchv1.Job](t, nil, defaultJob)
	on[batchv1.CronJobSpec](t, doc.Object{"concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": int64(3), "failedJobsHistoryLimit": one})
	on[batchv1.PodFailurePolicyOnPodConditionsPattern](t, doc.Object{"status": "True"})

	const cpuTarget = int64(80)
	cpu := doc.Object{"name": "cpu", "target": doc.Object{"type": "Utilization", "averageUtilization": cpuTarget}}
	on[autoscalingv1.HorizontalPodAutoscalerSpec](t, doc.Object{"minReplicas": one, "targetCPUUtilizationPercentage": cpuTarget})
	on[autoscalingv2.HorizontalPodAutoscalerSpec](t, doc.Object{"minReplicas": one, "metrics": []any{doc.Object{"type": "Resource", "resource": cpu}}})
	on[autoscalingv2.HorizontalPodAutoscalerBehavior](t, nil, defaultScaling)
}

func takeTemplateLabels(workload, into doc.Object, key string) {
	if into[key] == nil {
		inherit(into, key, doc.Get[doc.Object](workload, "spec", "template", "metadata", "labels"))
	}
}

func rollingUpdate(maxUnavailable, maxSurge any) defaulter {
	return func(strategy doc.Object) {
		if fill(strategy, "type", "RollingUpdate"); strategy["type"] == "RollingUpdate" {
			fill(doc.Branch(strategy, "rollingUpdate"), "maxUnavailable", maxUnavailable)
			fill(doc.Branch(strategy, "rollingUpdate"), "maxSurge", maxSurge)
		}
	}
}

func defaultStatefulSet(spec doc.Object) {
	// Whoever names the type gets no rollingUpdate for it.
	strategy := doc.Branch(spec, "updateStrategy")
	if strategy["type"] == nil || strategy["type"] == "RollingUpdate" && strategy["rollingUpdate"] != nil {
		strategy["type"] = "RollingUpdate"
		fill(doc.Branch(strategy, "rollingUpdate"), "partition", int64(0))
	}
	retention := doc.Branch(spec, "persistentVolumeClaimRetentionPolicy")
	fill(retention, "whenDeleted", "Retain")
	fill(retention, "whenScaled", "Retain")
	for claim := range each(spec, "volumeClaimTemplates") {
		claim["apiVersion"], claim["kind"] = "v1", "PersistentVolumeClaim"
	}
}

// defaultJob is for a Job itself. A CronJob's template gets none of this.
func defaultJob(job doc.Object) {
	takeTemplateLabels(job, doc.Branch(job, "metadata"), "labels")
	spec := doc.Branch(job, "spec")
	if spec["parallelism"] == nil {
		spec["parallelism"] = int64(1)
		fill(spec, "completions", int64(1))
	}
	if spec["backoffLimitPerIndex"] != nil {
		fill(spec, "backoffLimit", int64(math.MaxInt32))
	}
	if spec["podFailurePolicy"] != nil {
		fill(spec, "podReplacementPolicy", "Failed")
	}
	fill(spec, "backoffLimit", int64(6))
	fill(spec, "podReplacementPolicy", "TerminatingOrFailed")
	fill(spec, "completionMode", "NonIndexed")
	fill(spec, "suspend", false)
	fill(spec, "manualSelector", false)
}

func defaultScaling(behavior doc.Object) {
	step := func(unit string, value int64) any {
		return doc.Object{"type": unit, "value": value, "periodSeconds": int64(15)}
	}
	up, down := doc.Branch(behavior, "scaleUp"), doc.Branch(behavior, "scaleDown")
	fill(up, "stabilizationWindowSeconds", int64(0))
	fill(up, "selectPolicy", "Max")
	fill(up, "policies", []any{step("Pods", 4), step("Percent", 100)})
	fill(down, "selectPolicy", "Max")
	fill(down, "policies", []any{step("Percent", 100)})
}
