package kubernetes

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandform/sandform/internal/providers"
)

const (
	shmPath     = "/dev/shm"
	filesVolume = "files"
)

func (p *provider) claimSpec(placeholder bool) corev1.PersistentVolumeClaimSpec {
	spec := corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: p.settings.volumeSize}},
	}
	if placeholder {
		spec.StorageClassName = new("placeholder.sandform.invalid") // nothing is provisioned or bound for it
	} else if p.settings.storageClass != "" {
		spec.StorageClassName = &p.settings.storageClass
	}
	return spec
}

func addStorage(pod *corev1.Pod, request providers.Request) {
	spec := request.Resource.Container
	mounts := spec.Mounts
	if spec.ShmSize > 0 && !slices.ContainsFunc(mounts, func(m providers.Mount) bool { return m.Target == shmPath }) {
		mounts = append(slices.Clip(mounts), providers.Mount{Target: shmPath, Tmpfs: spec.ShmSize})
	}
	for i, mount := range mounts {
		name := "tmpfs-" + strconv.Itoa(i)
		if mount.Volume.IsZero() {
			memory := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: resource.NewQuantity(mount.Tmpfs, resource.BinarySI)}
			addVolume(pod, name, corev1.VolumeSource{EmptyDir: memory})
		} else {
			name = addClaim(pod, request.Bound[mount.Volume])
		}
		addMount(pod, corev1.VolumeMount{Name: name, MountPath: mount.Target, ReadOnly: mount.ReadOnly})
	}
	addFiles(pod, request)
}

// addClaim returns the name of the claim's volume, which a pod may have only once.
func addClaim(pod *corev1.Pod, claim providers.Binding) string {
	name, label := "claim-"+hashed(claim.Name), userLabel(claim.Name)
	if _, added := pod.Labels[label]; added {
		return name
	}
	pod.Labels[label] = ""
	addVolume(pod, name, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}})
	if claim.Resource.External() == "" {
		keepTogether(pod, label)
	}
	return name
}

// keepTogether puts the pods with a label on one node, since only one can mount their claim.
func keepTogether(pod *corev1.Pod, label string) {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{}}
	}
	// A required term would be wrong: with several, one running pod has to match them all.
	terms := &pod.Spec.Affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	*terms = append(*terms, corev1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{label: ""}}, TopologyKey: corev1.LabelHostname,
	}})
}

func addFiles(pod *corev1.Pod, request providers.Request) {
	source := &corev1.SecretVolumeSource{SecretName: attachmentName(request, roleSecret)}
	for i, file := range request.Resource.Container.Files {
		key := filePrefix + strconv.Itoa(i)
		source.Items = append(source.Items, corev1.KeyToPath{Key: key, Path: key, Mode: new(int32(file.Mode))})
		addMount(pod, corev1.VolumeMount{Name: filesVolume, SubPath: key, MountPath: file.Target, ReadOnly: true})
	}
	if len(source.Items) > 0 {
		addVolume(pod, filesVolume, corev1.VolumeSource{Secret: source})
	}
}

func addVolume(pod *corev1.Pod, name string, source corev1.VolumeSource) {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
}

func addMount(pod *corev1.Pod, mount corev1.VolumeMount) {
	pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, mount)
}
