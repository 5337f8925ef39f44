# The Kyverno and Gatekeeper kinds, from which their definitions and the roles are made.
# The first version is the stored one, as in the product's own definition, so either can replace the other.
# "editor" names the role that may write the kind; "columns" is one of the sets at the end, and "spec" one in schemas.yaml.
groups:
  kyverno.io:
    - {kind: ClusterPolicy, plural: clusterpolicies, short: cpol, versions: [v1, v2beta1], editor: policy, columns: classic, spec: classic, about: "Kyverno rules for the whole cluster."}
    - {kind: Policy, plural: policies, short: pol, namespaced: true, versions: [v1, v2beta1], editor: policy, columns: classic, spec: classic, about: "Kyverno rules for one namespace."}
    - {kind: ClusterCleanupPolicy, plural: clustercleanuppolicies, short: ccleanpol, versions: [v2, v2beta1], editor: policy, columns: scheduled, about: "Objects to delete on a schedule, in the whole cluster."}
    - {kind: CleanupPolicy, plural: cleanuppolicies, short: cleanpol, namespaced: true, versions: [v2, v2beta1], editor: policy, columns: scheduled, about: "Objects to delete on a schedule, in one namespace."}
    - {kind: PolicyException, plural: policyexceptions, short: polex, namespaced: true, versions: [v2, v2beta1], editor: exception, spec: exception, about: "Requests that named Kyverno rules pass over."}
    - {kind: GlobalContextEntry, plural: globalcontextentries, short: gctxentry, versions: [v2beta1, v2, v2alpha1], editor: policy, columns: ready, spec: global, about: "Data that is kept at hand for all Kyverno policies."}
  policies.kyverno.io:
    - {kind: ValidatingPolicy, plural: validatingpolicies, short: vpol, versions: [v1beta1, v1, v1alpha1], editor: policy, columns: cel, spec: validating, about: "Checks in CEL for the whole cluster."}
    - {kind: MutatingPolicy, plural: mutatingpolicies, short: mpol, versions: [v1beta1, v1, v1alpha1], editor: policy, columns: cel, spec: mutating, about: "Changes in CEL for the whole cluster."}
    - {kind: GeneratingPolicy, plural: generatingpolicies, short: gpol, versions: [v1beta1, v1, v1alpha1], editor: policy, columns: cel, spec: generating, about: "Objects that follow from others, in the whole cluster."}
    - {kind: DeletingPolicy, plural: deletingpolicies, short: dpol, versions: [v1beta1, v1, v1alpha1], editor: policy, columns: cel, about: "Objects to delete on a schedule, chosen in CEL, in the whole cluster."}
    - {kind: ImageValidatingPolicy, plural: imagevalidatingpolicies, short: ivpol, versions: [v1beta1, v1, v1alpha1], editor: policy, columns: cel, about: "Checks of images for the whole cluster."}
    - {kind: NamespacedValidatingPolicy, plural: namespacedvalidatingpolicies, short: nvpol, namespaced: true, versions: [v1beta1, v1], editor: policy, columns: cel, spec: validating, about: "Checks in CEL for one namespace."}
    - {kind: NamespacedMutatingPolicy, plural: namespacedmutatingpolicies, short: nmpol, namespaced: true, versions: [v1beta1, v1], editor: policy, columns: cel, spec: mutating, about: "Changes in CEL for one namespace."}
    - {kind: NamespacedGeneratingPolicy, plural: namespacedgeneratingpolicies, short: ngpol, namespaced: true, versions: [v1beta1, v1], editor: policy, columns: cel, spec: generating, about: "Objects that follow from others, in one namespace."}
    - {kind: NamespacedDeletingPolicy, plural: namespaceddeletingpolicies, short: ndpol, namespaced: true, versions: [v1beta1, v1], editor: policy, columns: cel, about: "Objects to delete on a schedule, chosen in CEL, in one namespace."}
    - {kind: NamespacedImageValidatingPolicy, plural: namespacedimagevalidatingpolicies, short: nivpol, namespaced: true, versions: [v1beta1, v1], editor: policy, columns: cel, about: "Checks of images for one namespace."}
    - {kind: PolicyException, plural: policyexceptions, namespaced: true, versions: [v1beta1, v1, v1alpha1], editor: exception, spec: celException, about: "Requests that named CEL policies pass over."}
  templates.gatekeeper.sh:
    - {kind: ConstraintTemplate, plural: constrainttemplates, versions: [v1, v1beta1, v1alpha1], editor: policy, columns: template, about: "A check in Rego or CEL, and the kind of the constraints that apply it."}
  mutations.gatekeeper.sh:
    - {kind: Assign, plural: assign, versions: [v1, v1beta1, v1alpha1], editor: policy, columns: mutator, about: "Sets a field outside metadata."}
    - {kind: AssignMetadata, plural: assignmetadata, versions: [v1, v1beta1, v1alpha1], editor: policy, columns: mutator, about: "Adds a label or an annotation."}
    - {kind: ModifySet, plural: modifyset, versions: [v1, v1beta1, v1alpha1], editor: policy, columns: mutator, about: "Adds values to a list, or takes them out."}
    - {kind: AssignImage, plural: assignimage, versions: [v1alpha1], editor: policy, columns: mutator, about: "Replaces parts of an image reference."}
  expansion.gatekeeper.sh:
    - {kind: ExpansionTemplate, plural: expansiontemplate, versions: [v1alpha1, v1beta1], editor: policy, about: "The object that a workload implies, for constraints to check early."}
  externaldata.gatekeeper.sh:
    - {kind: Provider, plural: providers, versions: [v1beta1, v1alpha1], editor: policy, columns: provider, about: "A service that templates and mutators can ask for data."}
  config.gatekeeper.sh:
    - {kind: Config, plural: configs, namespaced: true, versions: [v1alpha1], editor: policy, about: "The kinds in data.inventory, and the namespaces that Gatekeeper policies leave out."}
  syncset.gatekeeper.sh:
    - {kind: SyncSet, plural: syncsets, versions: [v1alpha1], editor: policy, about: "More kinds for data.inventory."}

columns:
  classic:
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
  ready:
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
  scheduled:
    - {name: Schedule, type: string, jsonPath: .spec.schedule}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
  cel:
    - {name: Ready, type: boolean, jsonPath: .status.conditionStatus.ready}
  template:
    - {name: Kind, type: string, jsonPath: .spec.crd.spec.names.kind}
    - {name: Created, type: boolean, jsonPath: .status.created}
  mutator:
    - {name: Location, type: string, jsonPath: .spec.location}
  provider:
    - {name: URL, type: string, jsonPath: .spec.url}
