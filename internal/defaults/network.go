package defaults

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"sanmon.dev/sanmon/internal/doc"
)

func addNetworkDefaults(t defaulterTable) {
	tcp := doc.Object{"protocol": "TCP"}
	on[corev1.ServiceSpec](t, doc.Object{"type": "ClusterIP", "sessionAffinity": "None"}, defaultService)
	on[corev1.ServicePort](t, tcp, func(port doc.Object) {
		if isEmpty(port["targetPort"]) {
			port["targetPort"] = port["port"]
		}
	})
	on[corev1.EndpointPort](t, tcp)
	on[discoveryv1.EndpointPort](t, doc.Object{"protocol": "TCP", "name": ""})
	on[networkingv1.NetworkPolicyPort](t, tcp)
	on[networkingv1.NetworkPolicySpec](t, nil, func(spec doc.Object) {
		if spec["egress"] != nil {
			fill(spec, "policyTypes", []any{"Ingress", "Egress"})
		}
		fill(spec, "policyTypes", []any{"Ingress"})
	})
	on[networkingv1.IngressClassParametersReference](t, doc.Object{"scope": "Cluster"})
}

func defaultService(spec doc.Object) {
	switch spec["sessionAffinity"] {
	case "None":
		delete(spec, "sessionAffinityConfig")
	case "ClientIP":
		fill(doc.Branch(spec, "sessionAffinityConfig", "clientIP"), "timeoutSeconds", int64(10800))
	}
	kind := spec["type"]
	if kind == "LoadBalancer" || kind == "NodePort" || kind == "ClusterIP" && spec["externalIPs"] != nil {
		fill(spec, "externalTrafficPolicy", "Cluster")
	}
	if kind == "LoadBalancer" {
		fill(spec, "allocateLoadBalancerNodePorts", true)
	}
	if kind != "ExternalName" {
		fill(spec, "internalTrafficPolicy", "Cluster")
	}
}
