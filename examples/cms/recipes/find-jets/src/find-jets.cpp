// Each rank finds the two jets of its own event, and writes their momenta to a shared HDF5 file.
// It then reads and prints those of the next rank.
#include <Python.h>
#include <hdf5.h>
#include <mpi.h>

#include <array>
#include <boost/program_options.hpp>
#include <cstdio>
#include <fastjet/ClusterSequence.hh>
#include <string>
#include <vector>

using Momenta = std::array<double, 2>;

// Two narrow sprays of 50 particles, which carry 100 and 50 GeV times `scale`.
constexpr const char *EVENT = R"(
import math, random
random.seed(scale)
particles = [
    (scale * total / 50, random.gauss(0, 0.03), random.gauss(angle, 0.03))
    for total, angle in ((100, 1), (50, 1 + math.pi))
    for _ in range(50)
]
)";

void require(bool has_worked, const char *step) {
    if (has_worked) return;
    std::fprintf(stderr, "find-jets: cannot %s\n", step);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

std::vector<fastjet::PseudoJet> make_particles(int scale) {
    Py_Initialize();
    const std::string code = "scale = " + std::to_string(scale) + EVENT;
    require(PyRun_SimpleString(code.c_str()) == 0, "run Python");
    PyObject *list = PyObject_GetAttrString(PyImport_AddModule("__main__"), "particles");
    std::vector<fastjet::PseudoJet> particles;
    for (Py_ssize_t i = 0; i < PyList_Size(list); ++i) {
        double momentum, rapidity, angle;
        PyObject *row = PyList_GetItem(list, i);
        require(PyArg_ParseTuple(row, "ddd", &momentum, &rapidity, &angle), "read a particle");
        particles.push_back(fastjet::PtYPhiM(momentum, rapidity, angle));
    }
    Py_DECREF(list);
    Py_Finalize();
    return particles;
}

Momenta cluster(const std::vector<fastjet::PseudoJet> &particles) {
    fastjet::ClusterSequence::set_fastjet_banner_stream(nullptr);
    const fastjet::ClusterSequence sequence(particles, {fastjet::antikt_algorithm, 0.4});
    const auto jets = fastjet::sorted_by_pt(sequence.inclusive_jets());
    require(jets.size() == 2, "find two jets");
    return {jets[0].pt(), jets[1].pt()};
}

// Writes `momenta` as the row `rank` of the file, and returns the next rank's row.
Momenta exchange(const std::string &name, Momenta momenta, hsize_t rank, hsize_t ranks) {
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    const hsize_t shape[] = {ranks, 2}, row[] = {1, 2};
    const hid_t table = H5Screate_simple(2, shape, nullptr), memory = H5Screate_simple(2, row, nullptr);
    const auto select_row = [&](hsize_t number) {
        const hsize_t start[] = {number, 0};
        H5Sselect_hyperslab(table, H5S_SELECT_SET, start, nullptr, row, nullptr);
        return table;
    };

    hid_t file = H5Fcreate(name.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access);
    require(file >= 0, "create the file");
    hid_t jets = H5Dcreate(file, "jets", H5T_IEEE_F64LE, table, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    require(H5Dwrite(jets, H5T_NATIVE_DOUBLE, memory, select_row(rank), H5P_DEFAULT, momenta.data()) >= 0,
            "write the jets");
    H5Dclose(jets);
    H5Fclose(file);

    file = H5Fopen(name.c_str(), H5F_ACC_RDONLY, access);
    jets = H5Dopen(file, "jets", H5P_DEFAULT);
    const hid_t next = select_row((rank + 1) % ranks);
    require(H5Dread(jets, H5T_NATIVE_DOUBLE, memory, next, H5P_DEFAULT, momenta.data()) >= 0,
            "read the jets");
    H5Dclose(jets);
    H5Fclose(file);
    return momenta;
}

int main(int count, char **words) {
    namespace options = boost::program_options;
    std::string output;
    options::options_description known;
    known.add_options()("output", options::value(&output)->default_value("jets.h5"));
    options::variables_map given;
    options::store(options::parse_command_line(count, words, known), given);
    options::notify(given);

    int rank, ranks;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const Momenta found = exchange(output, cluster(make_particles(rank + 1)), rank, ranks);
    std::printf("rank %d read jets of %.0f and %.0f GeV\n", rank, found[0], found[1]);
    MPI_Finalize();
}
