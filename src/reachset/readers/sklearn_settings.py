"""The classes of scikit-learn that are read, and their settings from version 1.3 on.

A name belongs here once it is clear that it acts only in fitting, or that the reader follows it.
"""

from functools import partial

from reachset.readers.known import Known

_known = partial(Known, "sklearn")

_RUNNING = "n_jobs random_state verbose warm_start"
_STOPPING = "early_stopping max_iter n_iter_no_change tol validation_fraction"
_LINEAR = f"""{_RUNNING} {_STOPPING} C Cs alpha alphas average class_weight copy_X cv dual epsilon
    eta0 fit_intercept intercept_scaling l1_ratio l1_ratios learning_rate penalty positive power_t
    refit scoring shuffle solver store_cv_results store_cv_values use_legacy_attributes"""
_TREE = f"""{_RUNNING} ccp_alpha class_weight criterion max_depth max_features max_leaf_nodes
    min_impurity_decrease min_samples_leaf min_samples_split min_weight_fraction_leaf
    monotonic_cst"""
_REGRESSION_LOSSES = (
    "squared_error",
    "huber",
    "epsilon_insensitive",
    "squared_epsilon_insensitive",
)

LINEAR_CLASSIFIERS = _known(
    """LinearDiscriminantAnalysis LinearSVC LogisticRegression LogisticRegressionCV
    PassiveAggressiveClassifier Perceptron RidgeClassifier RidgeClassifierCV SGDClassifier""",
    f"{_LINEAR} covariance_estimator n_components priors shrinkage store_covariance",
    loss=(
        "hinge",
        "squared_hinge",
        "perceptron",
        "log_loss",
        "modified_huber",
        *_REGRESSION_LOSSES,
    ),
    multi_class=("auto", "deprecated", "ovr", "multinomial", "crammer_singer"),
)
LINEAR_REGRESSORS = _known(
    """ARDRegression BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lars LarsCV Lasso LassoCV
    LassoLars LassoLarsCV LassoLarsIC LinearRegression LinearSVR MultiTaskElasticNet
    MultiTaskElasticNetCV MultiTaskLasso MultiTaskLassoCV OrthogonalMatchingPursuit
    OrthogonalMatchingPursuitCV PassiveAggressiveRegressor QuantileRegressor Ridge RidgeCV
    SGDRegressor TheilSenRegressor""",
    f"""{_LINEAR} alpha_1 alpha_2 alpha_init alpha_per_target compute_score copy criterion eps
    fit_path gcv_mode jitter lambda_1 lambda_2 lambda_init loss max_n_alphas max_subpopulation
    n_alphas n_iter n_nonzero_coefs n_subsamples noise_variance normalize precompute quantile
    selection solver_options threshold_lambda""",
)
GLMS = _known("GammaRegressor PoissonRegressor TweedieRegressor", f"{_LINEAR} link power")
TREES = _known(
    "DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier ExtraTreeRegressor",
    f"{_TREE} categorical_features splitter",
)
FORESTS = _known(
    "ExtraTreesClassifier ExtraTreesRegressor RandomForestClassifier RandomForestRegressor",
    f"{_TREE} bootstrap categorical_features max_samples n_estimators oob_score",
)
BOOSTING = _known(
    "GradientBoostingClassifier GradientBoostingRegressor",
    f"{_TREE} {_STOPPING} alpha init learning_rate n_estimators subsample",
    loss=("log_loss", "exponential", "squared_error", "absolute_error", "huber", "quantile"),
)
HISTOGRAM_BOOSTING = _known(
    "HistGradientBoostingClassifier HistGradientBoostingRegressor",
    f"""{_TREE} {_STOPPING} categorical_features interaction_cst l2_regularization learning_rate
    loss max_bins quantile scoring""",
)
NETWORKS = _known(
    "MLPClassifier MLPRegressor",
    f"""{_RUNNING} {_STOPPING} activation alpha batch_size beta_1 beta_2 epsilon hidden_layer_sizes
    learning_rate learning_rate_init max_fun momentum nesterovs_momentum power_t shuffle solver""",
    loss=("squared_error",),
)
ESTIMATORS = (
    *(LINEAR_CLASSIFIERS, LINEAR_REGRESSORS, GLMS),
    *(TREES, FORESTS, BOOSTING, HISTOGRAM_BOOSTING, NETWORKS),
)

_RESPONSES = ("auto", "predict_proba", "decision_function")
_PIPELINE = "memory steps transform_input verbose"
WRAPPERS = (
    Known("imblearn", "Pipeline", _PIPELINE),
    _known("Pipeline", _PIPELINE),
    _known("FrozenEstimator", "estimator"),
    _known(
        "GridSearchCV HalvingGridSearchCV HalvingRandomSearchCV RandomizedSearchCV BaseSearchCV",
        f"""{_RUNNING} aggressive_elimination cv error_score estimator factor max_resources
        min_resources n_candidates n_iter param_distributions param_grid pre_dispatch refit
        resource return_train_score scoring""",
    ),
    _known(
        "CalibratedClassifierCV",
        "base_estimator cv ensemble estimator n_jobs",
        method=("sigmoid", "isotonic", "temperature"),
    ),
    _known("VotingClassifier", f"{_RUNNING} estimators flatten_transform voting weights"),
    _known("FixedThresholdClassifier", "estimator pos_label threshold", response_method=_RESPONSES),
    _known(
        "TunedThresholdClassifierCV",
        f"{_RUNNING} cv estimator refit scoring store_cv_results thresholds",
        response_method=_RESPONSES,
    ),
)
FOLDS = _known("_CalibratedClassifier", "calibrators classes estimator method")
CALIBRATORS = _known(
    "IsotonicRegression _SigmoidCalibration _TemperatureScaling",
    "increasing y_max y_min",
    out_of_bounds=("clip",),
)

_ENCODER = "categories dtype max_categories min_frequency"
STEPS = (
    _known(
        "ColumnTransformer",
        f"""{_RUNNING} force_int_remainder_cols remainder sparse_threshold transformer_weights
        transformers verbose_feature_names_out""",
    ),
    _known(
        "OneHotEncoder",
        f"{_ENCODER} drop feature_name_combiner sparse sparse_output",
        handle_unknown=("error", "ignore", "infrequent_if_exist", "warn"),
    ),
    _known(
        "OrdinalEncoder",
        f"{_ENCODER} encoded_missing_value unknown_value",
        handle_unknown=("error", "use_encoded_value"),
    ),
    _known("TargetEncoder", "categories cv random_state shuffle smooth target_type"),
    _known("StandardScaler", "copy with_mean with_std"),
    _known("RobustScaler", "copy quantile_range unit_variance with_centering with_scaling"),
    _known("MaxAbsScaler MinMaxScaler", "clip copy feature_range"),
    _known(
        "FunctionTransformer",
        """accept_sparse check_inverse feature_names_out func inv_kw_args inverse_func kw_args
        validate""",
    ),
    _known(
        "QuantileTransformer",
        "copy ignore_implicit_zeros n_quantiles random_state subsample",
        output_distribution=("uniform", "normal"),
    ),
    _known("PowerTransformer", "copy standardize", method=("box-cox", "yeo-johnson")),
    _known(
        "SplineTransformer",
        "degree include_bias knots n_knots order sparse_output",
        extrapolation=("constant", "continue", "error", "linear", "periodic"),
        handle_missing=("error", "zeros"),
    ),
    _known(
        "KBinsDiscretizer",
        "dtype n_bins quantile_method random_state strategy subsample",
        encode=("onehot", "onehot-dense", "ordinal"),
    ),
    _known("Binarizer", "copy threshold"),
    _known(
        "SimpleImputer", "add_indicator copy fill_value keep_empty_features missing_values strategy"
    ),
    _known("MissingIndicator", "error_on_new features missing_values sparse"),
    _known(
        """GenericUnivariateSelect RFE RFECV SelectFdr SelectFpr SelectFromModel SelectFwe
        SelectKBest SelectPercentile SequentialFeatureSelector VarianceThreshold""",
        f"""{_RUNNING} alpha cv direction estimator importance_getter k max_features
        min_features_to_select mode n_features_to_select norm_order param percentile prefit
        score_func scoring step threshold tol""",
    ),
)
