# Sourced by ./dev: installs what makes the packages, and what tests the Helm chart.

readonly PATCHELF=patchelf=0.17.2
readonly HELM=kubernetes-helm=4.2.0
readonly KUBERNETES=(kubernetes-server=1.34.3 etcd=3.4.16)

need_patchelf() { need_conda_environment patchelf "$PATCHELF"; }

need_helm() { need_conda_environment helm "$HELM"; }

need_kubernetes() { need_conda_environment kubernetes "${KUBERNETES[@]}"; }
