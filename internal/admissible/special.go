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
	controller := special{finish: completeSelector, check: checkSelector}
	return map[string]special{
		"ObjectMeta":                       {check: checkOwners},
		"Pod":                              {complete: completeAnnotatedContainers, check: checkPod},
		"PodTemplateSpec":                  {complete: completeAnnotatedContainers, check: checkPodAnnotations},
		"Overhead":                         {check: checkOverhead},
		"Job":                              {check: checkIndexedName},
		"ValidatingWebhook":                {check: checkReviewVersions},
		"MutatingWebhook":                  {check: checkReviewVersions},
		"RuleWithOperations":               {check: checkWildcards},
		"PodSpec":                          {complete: completePodSpec, check: checkPodSpec},
		"ResourceRequirements":             {complete: completeResources, check: checkResources},
		"EnvVarSource":                     {check: formatAt("envField", "fieldRef", "fieldPath")},
		"DownwardAPIVolumeFile":            {check: formatAt("volumeField", "fieldRef", "fieldPath")},
		"CSIVolumeSource":                  {check: formatAt("subdomain", "nodePublishSecretRef", "name")},
		"StorageClass":                     {check: distinct("allowedTopologies", "matchLabelExpressions")},
		"TopologySelectorLabelRequirement": {check: checkTopologyValues},
		"Scheduling":                       {check: distinct("tolerations", "key", "operator", "value", "effect")},
		"ProjectedVolumeSource":            {check: checkProjectedPaths},
		"NodeSelectorRequirement":          {check: checkComparison},
		"PodAffinityTerm":                  {check: checkLabelKeys},
		"TopologySpreadConstraint":         {check: checkLabelKeys},
		"DeploymentSpec":                   controller,
		"ReplicaSetSpec":                   controller,
		"DaemonSetSpec":                    controller,
		"StatefulSetSpec":                  controller,
		"JobSpec":                          {finish: completeJob, check: checkJob},
		"ReplicationControllerSpec":        {complete: completeLabelSet, check: checkLabelSet},
		"HorizontalPodAutoscalerSpec":      {prepare: atLeast("maxReplicas", "minReplicas"), check: checkScaleTarget},
		"Service":                          {check: checkServiceAnnotations},
		"ServiceSpec":                      {complete: completePorts, check: checkServicePorts},
		"EndpointSubset":                   {complete: completePorts, check: checkPortNames},
		"discovery.EndpointSlice":          {check: checkEndpointSlice},
		"Ingress":                          {check: checkIngressClass},
		"IngressRule":                      {check: checkIngressRule},
		"IPBlock":                          {check: checkIPBlock},
		"NetworkPolicySpec":                {check: checkPolicyTypes},
		"NetworkPolicyPort":                {check: checkPortRange},
		"Subject":                          {check: checkSubject},
		"ConfigMap":                        {check: checkConfigMap},
		"Secret":                           {complete: completeSecret, check: checkSecret},
		"Namespace":                        {check: checkPodSecurityLabels},
		"NodeSpec":                         {check: checkNodeSpec},
		"ResourceQuotaSpec":                {check: checkQuota},
		"LimitRangeItem":                   {check: checkLimits},
		"PriorityClass":                    {check: checkPriorityClass},
	}
})

// formatAt checks the format of a field whose type is used elsewhere with another.
func formatAt(format string, path ...string) func(doc.Object) error {
	node := schema.Formatted(format)
	return func(owner doc.Object) error {
		if value, ok := doc.Lookup(owner, path...); ok {
			return fault(path, node.Check(value))
		}
		return nil
	}
}

// distinct checks that no two elements of a list agree in all of keys.
func distinct(list string, keys ...string) func(doc.Object) error {
	return func(owner doc.Object) error {
		return demand(!repeated(objects(owner, list), keys...), list+": an element is repeated")
	}
}
