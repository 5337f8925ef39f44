package admissible

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	netutils "k8s.io/utils/net"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/schema"
)

func completePorts(owner doc.Object, node *schema.Node) {
	if ports := objects(owner, "ports"); len(ports) > 1 {
		distinguish(ports, "name", node.Fields["ports"].Element)
		distinguish(ports, "port", node.Fields["ports"].Element)
	}
}

func checkPortNames(owner doc.Object) error {
	ports := objects(owner, "ports")
	return demand(len(ports) < 2 || len(having(ports, "name")) == len(ports), "each of several ports needs a name")
}

func checkServicePorts(spec doc.Object) error {
	ports := objects(spec, "ports")
	nodePorts := having(ports, "nodePort")
	return cmp.Or(
		checkPortNames(spec),
		demand(!repeated(ports, "port", "protocol"), "a port is listed twice"),
		demand(!repeated(nodePorts, "nodePort") && find(nodePorts, "nodePort", spec["healthCheckNodePort"]) == nil, "a nodePort is used twice"),
		demand(len(doc.Get[[]any](spec, "clusterIPs")) < 2 && len(doc.Get[[]any](spec, "ipFamilies")) < 2, "only one address family is sure to be served"))
}

func checkServiceAnnotations(service doc.Object) error {
	annotations := kube.Annotations(service)
	if ranges, ok := annotations.Lookup(corev1.AnnotationLoadBalancerSourceRangesKey); ok {
		if _, err := netutils.ParseIPNets(strings.Split(ranges, ",")...); err != nil || doc.Get[string](service, "spec", "type") != "LoadBalancer" {
			return fmt.Errorf("the annotation %s must list CIDR ranges, for a LoadBalancer", corev1.AnnotationLoadBalancerSourceRangesKey)
		}
	}
	mode, hasMode := annotations.Lookup(corev1.AnnotationTopologyMode)
	hints, hasHints := annotations.Lookup(corev1.DeprecatedAnnotationTopologyAwareHints)
	return demand(!hasMode || !hasHints || mode == hints, "the two topology annotations differ")
}

func checkEndpointSlice(slice doc.Object) error {
	ports := objects(slice, "ports")
	isIPv6 := func(address any) bool { return strings.Contains(fmt.Sprint(address), ":") }
	return cmp.Or(
		demand(!repeated(ports, "name"), "two ports have the same name"),
		demand(!route{{"endpoints"}, {"addresses"}}.reaches(slice, isIPv6), "an address is not of the addressType"))
}

func checkIngressClass(ingress doc.Object) error {
	annotated, ok := kube.Annotations(ingress).Lookup("kubernetes.io/ingress.class")
	named := doc.Get[string](ingress, "spec", "ingressClassName")
	return demand(!ok || named == "" || named == annotated, "the annotation kubernetes.io/ingress.class differs from ingressClassName")
}

func checkIngressRule(rule doc.Object) error {
	if netutils.ParseIPSloppy(doc.Get[string](rule, "host")) != nil {
		return errors.New("host must be a name, not an address")
	}
	for _, entry := range objects(doc.Get[doc.Object](rule, "http"), "paths") {
		path := doc.Get[string](entry, "path")
		if entry["pathType"] == "ImplementationSpecific" {
			continue
		}
		for _, ambiguous := range []string{"//", "/./", "/../", "%2f", "%2F"} {
			if strings.Contains(strings.TrimSuffix(path, "/")+"/", ambiguous) {
				return fmt.Errorf("the path %q must not have %s", path, ambiguous)
			}
		}
	}
	return nil
}

func checkIPBlock(block doc.Object) error {
	whole, _ := netip.ParsePrefix(doc.Get[string](block, "cidr"))
	for _, text := range doc.Get[[]any](block, "except") {
		if part, _ := netip.ParsePrefix(fmt.Sprint(text)); !whole.Contains(part.Addr()) || part.Bits() <= whole.Bits() {
			return fmt.Errorf("%s is not a part of %s", part, whole)
		}
	}
	return nil
}

func checkPolicyTypes(spec doc.Object) error {
	return demand(len(doc.Get[[]any](spec, "policyTypes")) <= 2, "there are only two policyTypes")
}

func checkPortRange(port doc.Object) error {
	_, named := port["port"].(string)
	return demand(!named || port["endPort"] == nil, "endPort needs a port that is a number")
}
