package admissible

import (
	"sync"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

// special is what the tables cannot say about a type.
type special struct {
	// prepare runs before an object gets its required fields, complete after that, and finish
	// once its children have theirs. They may meet values of any form.
	prepare, complete, finish func(doc.Object, *schema.Node)
	// check sees a decoded object whose fields are each valid.
	check func(doc.Object) error
}

var specials = sync.OnceValue(func() map[string]special {
	pod := special{complete: completeAnnotatedContainers, check: checkPodAnnotations}
	controller := special{finish: completeSelector, check: checkSelector}
	return map[string]special{
		"ObjectMeta":                  {check: checkOwners},
		"Pod":                         pod,
		"PodTemplateSpec":             pod,
		"PodSpec":                     {complete: completePodSpec, check: checkPodSpec},
		"ResourceRequirements":        {complete: completeResources, check: checkResources},
		"EnvVarSource":                {check: fieldRefOf("envField")},
		"DownwardAPIVolumeFile":       {check: fieldRefOf("volumeField")},
		"ProjectedVolumeSource":       {check: checkProjectedPaths},
		"NodeSelectorRequirement":     {check: checkComparison},
		"PodAffinityTerm":             {check: checkLabelKeys},
		"TopologySpreadConstraint":    {check: checkLabelKeys},
		"DeploymentSpec":              controller,
		"ReplicaSetSpec":              controller,
		"DaemonSetSpec":               controller,
		"StatefulSetSpec":             controller,
		"JobSpec":                     {finish: completeJob, check: checkJob},
		"ReplicationControllerSpec":   {complete: completeLabelSet, check: checkLabelSet},
		"HorizontalPodAutoscalerSpec": {prepare: atLeast("maxReplicas", "minReplicas"), check: checkScaleTarget},
		"Service":                     {check: checkServiceAnnotations},
		"ServiceSpec":                 {complete: completePorts, check: checkServicePorts},
		"EndpointSubset":              {complete: completePorts, check: checkPortNames},
		"discovery.EndpointSlice":     {check: checkEndpointSlice},
		"Ingress":                     {check: checkIngressClass},
		"IngressRule":                 {check: checkIngressRule},
		"IPBlock":                     {check: checkIPBlock},
		"NetworkPolicySpec":           {check: checkPolicyTypes},
		"NetworkPolicyPort":           {check: checkPortRange},
		"Subject":                     {check: checkSubject},
		"ConfigMap":                   {check: checkConfigMap},
		"Secret":                      {complete: completeSecret, check: checkSecret},
		"Namespace":                   {check: checkPodSecurityLabels},
		"NodeSpec":                    {check: checkNodeSpec},
		"ResourceQuotaSpec":           {check: checkQuota},
		"LimitRangeItem":              {check: checkLimits},
		"PriorityClass":               {check: checkPriorityClass},
	}
})
